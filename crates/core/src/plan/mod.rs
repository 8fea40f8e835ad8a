//! A cursor before it is read: a tree of nodes, and the passes over it.
//!
//! A [`Plan`] is the tree as the user built it. Before each run, [`infer`] brings its types up to date, [`rewrite`]
//! makes a second tree in which projections, filters and limits have moved down, and only then does [`open`] turn that
//! into a stream. [`run`] reads the stream, and starts over if a guessed type proves wrong.

mod explain;
mod filter;
mod focus;
mod infer;
mod limit;
mod node;
mod open;
mod rewrite;
mod run;
mod runtime_filter;
mod tap;

use std::collections::HashSet;
use std::sync::Arc;

use cursorx_expr::Needs;
use parking_lot::{Mutex, RwLock};

pub(crate) use self::filter::Filter;
pub(crate) use self::limit::Limit;
pub use self::node::*;
pub use self::open::Opened;
pub use self::runtime_filter::{Condition, RuntimeFilter};
pub use self::tap::{Branch, Tap};
pub(crate) use self::tap::{Taps, tapped};
use crate::batch::LINE;
use crate::context::Context;
use crate::error::Result;
use crate::stream::deeper;

/// A node and, beneath it, all that it reads. Clones share their scans.
#[derive(Clone)]
pub struct Plan(Arc<Node>);

struct Node {
    context: Context,
    kind: Kind,
    inputs: Vec<Plan>,
    name: Arc<str>,
    properties: Properties,
    /// The job's [version of types](Context::types_version) that the oldest properties in the tree were worked out at.
    version: u64,
}

#[derive(Clone)]
enum Kind {
    Scan(Arc<RwLock<dyn Scan>>),
    Operator(Arc<dyn Operator>),
    /// Gives its first input's rows, and pushes them into the second: a channel's plan.
    Tap(Arc<dyn Branch>),
    /// The start of a channel's plan. Passes do not go on to its source, which the tap has as an input already.
    Pushed(Plan),
    /// The rest of a stream that is open, until it is taken. An input, if there is one, gives the same rows anew.
    Resumed(Arc<Mutex<Option<Opened>>>),
}

impl Plan {
    /// The rows of `scan` as they are.
    pub fn scan(context: &Context, scan: impl Scan + 'static) -> Result<Self> {
        Self::of_scan(context, Arc::new(RwLock::new(scan)))
    }

    /// The same, for a scan that others hold too.
    pub fn of_scan(context: &Context, scan: Arc<RwLock<dyn Scan>>) -> Result<Self> {
        let name = scan.read().name();
        let properties = scan.read().properties()?;
        Ok(Self::node(context, Kind::Scan(scan), Vec::new(), name.into(), properties))
    }

    /// The rows that are left of `opened`, which `replay` can give again.
    pub fn resume(opened: Opened, replay: Option<Plan>) -> Self {
        let context = opened.input.context().clone();
        let name = opened.input.name.as_str().into();
        let properties = opened.input.properties.clone();
        Self::node(&context, Kind::Resumed(Arc::new(Some(opened).into())), Vec::from_iter(replay), name, properties)
    }

    /// The start of a channel that is fed by this plan.
    pub fn pushed(&self, is_only_source: bool) -> Self {
        let known = self.properties();
        let properties = if is_only_source { known.clone() } else { Properties::unordered(known.fields.clone()) };
        Self::node(self.context(), Kind::Pushed(self.clone()), Vec::new(), self.0.name.clone(), properties)
    }

    /// The same rows, which are also pushed into `branch`.
    pub fn tap(self, branch: Arc<dyn Branch>) -> Result<Self> {
        let branch_plan = branch.plan(&self.current()?)?;
        // Checking the channel's verbs may have changed types.
        let source = self.current()?;
        let node = source.0.clone();
        let inputs = vec![source, branch_plan];
        Ok(Self::node(&node.context, Kind::Tap(branch), inputs, node.name.clone(), node.properties.clone()))
    }

    /// Checks `stage` and adds it.
    pub fn then(self, stage: impl Stage) -> Result<Self> {
        Self::combine(Arc::new(stage), vec![self])
    }

    /// Checks `operator` against `inputs`, of which there is at least one, and puts it on top of them.
    pub fn combine(operator: Arc<dyn Operator>, inputs: Vec<Plan>) -> Result<Self> {
        let (inputs, properties) = infer::check(&*operator, inputs)?;
        let name = operator.name(&inputs.iter().map(Plan::name).collect::<Vec<_>>());
        let context = inputs[0].context().clone();
        Ok(Self::node(&context, Kind::Operator(operator), inputs, name.into(), properties))
    }

    fn node(context: &Context, kind: Kind, inputs: Vec<Plan>, name: Arc<str>, properties: Properties) -> Self {
        let source = if let Kind::Pushed(source) = &kind { Some(source) } else { inputs.first() };
        let version = source.map_or(context.types_version(), |source| source.0.version);
        Self(Arc::new(Node { context: context.clone(), kind, inputs, name, properties, version }))
    }

    /// The job it belongs to.
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// A name for messages.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The fields and known order of its rows.
    pub fn properties(&self) -> &Properties {
        &self.0.properties
    }

    fn input_properties(&self) -> Vec<&Properties> {
        self.0.inputs.iter().map(Plan::properties).collect()
    }

    fn traits(&self) -> Traits {
        match &self.0.kind {
            Kind::Operator(operator) => operator.traits(&self.input_properties()),
            _ => Traits::default(),
        }
    }

    /// The names of the fields that come unchanged from its first input, or for a union from any.
    fn passed_fields(&self, traits: &Traits) -> HashSet<&str> {
        let own = self.properties().fields.fields().iter();
        let given: HashSet<_> = self
            .0
            .inputs
            .iter()
            .take(1)
            .flat_map(|input| input.properties().fields.fields())
            .map(Arc::as_ptr)
            .collect();
        own.filter(|field| traits.is_union || given.contains(&Arc::as_ptr(field)))
            .map(|field| field.name().as_str())
            .collect()
    }

    /// Whether `field` comes unchanged from its first input.
    pub(crate) fn passes(&self, field: &str) -> bool {
        self.passed_fields(&self.traits()).contains(field)
    }

    /// What an operator needs of each input in order to give `wanted`.
    fn input_needs(&self, operator: &dyn Operator, traits: &Traits, wanted: &Needs) -> Vec<Needs> {
        let mut passed = wanted.clone();
        if !Arc::ptr_eq(&self.properties().fields, &self.0.inputs[0].properties().fields) && !traits.is_union {
            passed = Needs::none();
            let lines = matches!(wanted, Needs::Only(_)).then_some(LINE);
            for name in self.passed_fields(traits).into_iter().chain(lines) {
                wanted.get(name).into_iter().for_each(|members| passed.add(name, members.clone()));
            }
        }
        let inputs = self.input_properties();
        let needs = |index: usize| {
            let mut needs = operator.reads(&inputs, index, wanted);
            if index == 0 || traits.is_union {
                needs.merge(&passed);
            }
            needs
        };
        (0..inputs.len()).map(needs).collect()
    }

    /// Whether it can be opened more than once.
    pub fn is_restartable(&self) -> bool {
        let is_own_restartable = match &self.0.kind {
            Kind::Scan(scan) => scan.read().is_restartable(),
            Kind::Tap(branch) => branch.is_restartable(),
            Kind::Resumed(_) => !self.0.inputs.is_empty(),
            Kind::Operator(_) | Kind::Pushed(_) => true,
        };
        is_own_restartable && deeper(|| self.0.inputs.iter().all(Plan::is_restartable))
    }

    /// How many leading fields a raw line in `dialect` would stand for, if lines survive every node.
    fn line_width(&self, dialect: &Dialect) -> Option<usize> {
        let (inputs, traits) = (&self.0.inputs, self.traits());
        let sources = match &self.0.kind {
            Kind::Scan(scan) => return scan.read().line_width(dialect),
            Kind::Pushed(_) | Kind::Resumed(_) => return None,
            _ if traits.is_union => &inputs[..],
            _ => &inputs[..1],
        };
        // `Needs::All` has no way to ask for lines as well.
        let reads_all = |index: usize| match &self.0.kind {
            Kind::Operator(operator) => operator.reads(&self.input_properties(), index, &Needs::All) == Needs::All,
            _ => self.branch_needs() == Needs::All,
        };
        let width = deeper(|| sources[0].line_width(dialect)).filter(|_| !reads_all(0))?;
        let (own, passed) = (self.properties().fields.fields().get(..width)?, self.passed_fields(&traits));
        let is_in_place = |source: &Plan| {
            let mut pairs = own.iter().zip(source.properties().fields.fields());
            pairs.all(|(own, given)| own.name() == given.name() && passed.contains(own.name().as_str()))
        };
        let has_same_lines = |source: &Plan| deeper(|| source.line_width(dialect)) == Some(width);
        (sources.iter().all(is_in_place) && sources[1..].iter().all(has_same_lines)).then_some(width)
    }

    /// What an export in `dialect` asks for: raw lines where they can be had, and the fields that they do not cover.
    fn export_needs(&self, dialect: Option<&Dialect>) -> Needs {
        let Some(width) = dialect.and_then(|dialect| self.line_width(dialect)) else { return Needs::All };
        let mut needs = Needs::field(LINE);
        for field in &self.properties().fields.fields()[width..] {
            needs.add(field.name(), Needs::All);
        }
        needs
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        deeper(|| self.inputs.clear());
    }
}
