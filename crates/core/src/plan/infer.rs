//! Guessed types: keeping a plan's fields up to date with them, and making them certain where that matters.
//!
//! A scan may guess its types from its first rows. Nothing is ever widened in place: the scan infers types that hold
//! for every row, and the nodes above it work out their fields again.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use cursorx_expr::{Expr, ExprKind, Needs, Provenance, types};
use parking_lot::RwLock;

use super::{Kind, Operator, Plan, Properties, Scan, Traits};
use crate::error::Result;
use crate::stream::deeper;

type ScanNeeds = Vec<(Arc<RwLock<dyn Scan>>, Needs)>;

/// The inputs as they now are, and what `operator` makes of them.
///
/// A type error may be a guess's fault. So it is believed only once the types that the operator reads are certain, and
/// fields that must match across its inputs are read as text where some of them are.
pub(super) fn check(operator: &dyn Operator, inputs: Vec<Plan>) -> Result<(Vec<Plan>, Properties)> {
    let current = |inputs: &[Plan]| inputs.iter().map(Plan::current).collect::<Result<Vec<_>>>();
    let mut inputs = current(&inputs)?;
    match operator.properties(&properties_of(&inputs)) {
        Err(error) if error.is_type_error() => {}
        Err(error) => {
            let Some(name) = error.unknown_field() else { return Err(error) };
            let is_new = inputs.iter().try_fold(false, |any, input| input.look_for(name).map(|is_new| any | is_new))?;
            return if is_new { check(operator, inputs) } else { Err(error) };
        }
        Ok(properties) => return Ok((inputs, properties)),
    }
    let traits = operator.traits(&properties_of(&inputs));
    let clashing = clashing_fields(&inputs, &traits);
    for (index, input) in inputs.iter().enumerate() {
        let mut needs = operator.reads(&properties_of(&inputs), index, &Needs::All);
        clashing.iter().for_each(|name| needs.add(name, Needs::All));
        input.infer(&needs)?;
    }
    inputs = current(&inputs)?;
    for name in clashing_fields(&inputs, &traits) {
        inputs.iter().for_each(|input| input.read_as_text(&name));
    }
    match_text_keys(&inputs, &traits.matched_keys);
    inputs = current(&inputs)?;
    let properties = operator.properties(&properties_of(&inputs))?;
    Ok((inputs, properties))
}

fn properties_of(inputs: &[Plan]) -> Vec<&Properties> {
    inputs.iter().map(Plan::properties).collect()
}

/// The fields of a union that have no common type.
fn clashing_fields(inputs: &[Plan], traits: &Traits) -> Vec<String> {
    let clashes = |field: &&FieldRef| {
        let mut namesakes = inputs.iter().filter_map(|input| input.field(field.name()));
        namesakes.try_fold(DataType::Null, |common, next| types::common(&common, next.data_type())).is_none()
    };
    let fields = inputs[0].properties().fields.fields().iter().filter(|_| traits.is_union);
    fields.filter(clashes).map(|field| field.name().clone()).collect()
}

/// Where one input's key is text only because some of its numbers are codes such as `007`, reads the others' as text too.
fn match_text_keys(inputs: &[Plan], keys: &[Vec<Expr>]) {
    for at in 0..keys.iter().map(Vec::len).min().unwrap_or(0) {
        let fields = || inputs.iter().zip(keys).filter_map(|(input, keys)| Some((input, input.key_field(&keys[at])?)));
        if fields().any(|(_, field)| Provenance::of(field).text.has_codes()) {
            fields().for_each(|(input, field)| input.read_as_text(field.name()));
        }
    }
}

impl Plan {
    fn field(&self, name: &str) -> Option<&FieldRef> {
        self.properties().fields.fields().find(name).map(|(_, field)| field)
    }

    /// The field that `key` is, if it is one.
    pub(super) fn key_field(&self, key: &Expr) -> Option<&FieldRef> {
        let key = key.resolve(&self.properties().fields).ok()?;
        if let ExprKind::Name(name) = &key.kind { self.field(name) } else { None }
    }

    /// The plan, worked out again if any type has changed since it was built.
    pub fn current(&self) -> Result<Self> {
        if self.0.version == self.context().types_version() { Ok(self.clone()) } else { self.rebuilt() }
    }

    /// The plan with its scans' types and its channels' verbs as they now are.
    pub fn rebuilt(&self) -> Result<Self> {
        let node = &*self.0;
        deeper(|| match &node.kind {
            Kind::Scan(scan) => Self::of_scan(&node.context, scan.clone()),
            Kind::Operator(operator) => {
                Self::combine(operator.clone(), node.inputs.iter().map(Plan::rebuilt).collect::<Result<_>>()?)
            }
            Kind::Tap(branch) => node.inputs[0].rebuilt()?.tap(branch.clone()),
            Kind::Pushed(source) => Ok(source.current()?.pushed(!node.properties.order.is_empty())),
            Kind::Resumed(opened) => match node.inputs.first().map(Plan::rebuilt).transpose()? {
                Some(replay) if opened.lock().is_none() || replay.properties().fields != node.properties.fields => {
                    Ok(replay)
                }
                replay => {
                    let (name, properties) = (node.name.clone(), node.properties.clone());
                    Ok(Self::node(&node.context, node.kind.clone(), Vec::from_iter(replay), name, properties))
                }
            },
        })
    }

    /// Has the scans replace the guessed types that `wanted` depends on by certain ones. True if there were any.
    pub fn infer(&self, wanted: &Needs) -> Result<bool> {
        self.infer_in(self.scans(wanted))
    }

    /// Has the scans look past their samples for a field, as JSON may first have one anywhere. True if any had to.
    pub(crate) fn look_for(&self, name: &str) -> Result<bool> {
        let mut field = Needs::none();
        field.add(name, Needs::All);
        self.infer_in(self.scans(&Needs::All).into_iter().map(|(scan, _)| (scan, field.clone())).collect())
    }

    fn scans(&self, wanted: &Needs) -> ScanNeeds {
        let (mut scans, mut plan, mut wanted) = (Vec::new(), self, wanted.clone());
        while let Some((source, needs)) = plan.scans_read(wanted, &mut scans) {
            (plan, wanted) = (source, needs);
        }
        scans
    }

    fn infer_in(&self, scans: ScanNeeds) -> Result<bool> {
        scans.into_iter().try_fold(false, |any, (scan, needs)| {
            let has_changed = scan.write().infer(&needs)?;
            if has_changed {
                self.context().note_changed_types();
            }
            Ok(any | has_changed)
        })
    }

    /// Lists what `wanted` needs of each scan. For a channel's plan, gives its source and what is needed of that.
    fn scans_read(&self, mut wanted: Needs, scans: &mut ScanNeeds) -> Option<(&Plan, Needs)> {
        let inputs = &self.0.inputs;
        deeper(|| match &self.0.kind {
            Kind::Scan(scan) => {
                scans.push((scan.clone(), wanted));
                None
            }
            Kind::Operator(operator) => {
                let needs = self.input_needs(&**operator, &self.traits(), &wanted);
                inputs.iter().zip(needs).fold(None, |pushed, (input, needs)| pushed.or(input.scans_read(needs, scans)))
            }
            Kind::Tap(branch) => {
                inputs[1].scans_read(branch.needs(), scans).inspect(|(_, needs)| wanted.merge(needs));
                inputs[0].scans_read(wanted, scans)
            }
            Kind::Pushed(source) => Some((source, wanted)),
            // The open stream reads every field, so a wrong guess may come from any.
            Kind::Resumed(_) => inputs.first()?.scans_read(Needs::All, scans),
        })
    }

    /// What a tap's channel needs of the rows that are pushed into it.
    pub(super) fn branch_needs(&self) -> Needs {
        let Kind::Tap(branch) = &self.0.kind else { return Needs::none() };
        self.0.inputs[1].scans_read(branch.needs(), &mut Vec::new()).map_or(Needs::none(), |(_, needs)| needs)
    }

    /// Reads `field` as text, where its type was guessed and it comes unchanged from a scan.
    fn read_as_text(&self, field: &str) {
        let traits = self.traits();
        let sources = match &self.0.kind {
            Kind::Scan(scan) if scan.write().read_as_text(field) => return self.context().note_changed_types(),
            Kind::Pushed(source) => std::slice::from_ref(source),
            _ if traits.is_union => &self.0.inputs[..],
            _ if self.passed_fields(&traits).contains(field) => &self.0.inputs[..1],
            _ => &[],
        };
        deeper(|| sources.iter().for_each(|source| source.read_as_text(field)));
    }
}
