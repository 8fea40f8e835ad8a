//! A cursor before it is read: what travels down it, what travels up, and how it opens.

use std::fmt::Write;
use std::sync::Arc;

use cursorx_expr::Needs;

use super::{Demand, Dialect, Input, LINE, Operator, Origin, Shape, Stream, Tap, Verb, field_index, show_keys};
use crate::{Context, Result};

/// Verbs in sequence, and the shape of the rows between them.
struct Chain {
    verbs: Vec<Arc<dyn Verb>>,
    /// The input's, then each verb's.
    shapes: Vec<Shape>,
}

impl Chain {
    /// No verbs, on rows of this shape.
    fn new(input: Shape) -> Self {
        Self { verbs: Vec::new(), shapes: vec![input] }
    }

    /// The shape after the last verb.
    fn shape(&self) -> &Shape {
        &self.shapes[self.verbs.len()]
    }

    /// Adds a verb that gives `shape`. A filter goes ahead of the verbs that yield to it.
    fn push(&mut self, verb: Arc<dyn Verb>, shape: Shape) {
        let mut at = self.verbs.len();
        if let Some(filter) = verb.as_filter()
            && filter.resolve(&self.shape().fields).is_ok_and(|resolved| resolved == *filter)
            && let Needs::Only(fields) = filter.needs()
        {
            let yields =
                |at: usize| self.verbs[at].yields_to_filters() && fields.keys().all(|name| self.keeps(at, name));
            while at > 0 && yields(at - 1) {
                at -= 1;
            }
        }
        let shape = if at == self.verbs.len() { shape } else { self.shapes[at].clone() };
        self.verbs.insert(at, verb);
        self.shapes.insert(at + 1, shape);
    }

    fn keeps(&self, at: usize, name: &str) -> bool {
        field_index(&self.shapes[at].fields, name)
            .is_ok_and(|index| self.verbs[at].keeps_field(&self.shapes[at], index))
    }

    fn reshape(&mut self, input: Shape) -> Result<()> {
        self.shapes[0] = input;
        for (at, verb) in self.verbs.iter().enumerate() {
            self.shapes[at + 1] = verb.shape(&self.shapes[at])?;
        }
        Ok(())
    }

    /// What is asked of the input and of each verb, given what is asked of the last.
    fn demands(&self, wanted: &Demand) -> Vec<Demand> {
        let mut demands = vec![wanted.clone()];
        for (verb, input) in self.verbs.iter().zip(&self.shapes).rev() {
            demands.push(verb.demand(input, &demands[demands.len() - 1]));
        }
        demands.reverse();
        demands
    }
}

/// An origin and the verbs attached to it.
pub struct Plan {
    context: Context,
    origin: Box<dyn Origin>,
    chain: Chain,
}

impl Plan {
    /// The rows of `origin` as they are.
    pub fn new(context: &Context, origin: impl Origin + 'static) -> Result<Self> {
        Ok(Self { context: context.clone(), chain: Chain::new(origin.shape()?), origin: Box::new(origin) })
    }

    /// The job it belongs to.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// A name for messages.
    pub fn name(&self) -> String {
        self.origin.name()
    }

    /// The fields and known order of its rows.
    pub fn shape(&self) -> &Shape {
        self.chain.shape()
    }

    /// Checks `verb` and adds it. A type error may be a guess's fault, so guesses are settled before it is believed.
    pub fn attach(&mut self, verb: Arc<dyn Verb>) -> Result<()> {
        let shape = match verb.shape(self.shape()) {
            Err(error) if error.is_type_error() => {
                self.settle(&Demand::new(&self.context, verb.reads(self.shape())))?;
                verb.settle()?;
                for field in verb.wants_as_text(self.shape()) {
                    self.read_as_text(&field)?;
                }
                verb.shape(self.shape())?
            }
            other => other?,
        };
        self.chain.push(verb, shape);
        Ok(())
    }

    /// Replaces the guessed types that `wanted` depends on by ones that hold for every row. True if any changed.
    pub fn settle(&mut self, wanted: &Demand) -> Result<bool> {
        let demand = self.chain.demands(wanted).swap_remove(0);
        let mut changed = false;
        for index in 0..self.origin.inputs().len() {
            let on_input = self.origin.demand_on(index, &demand);
            changed |= self.origin.inputs_mut()[index].settle(&on_input)?;
        }
        changed |= self.origin.settle(&demand.needs)?;
        for verb in &self.chain.verbs {
            changed |= verb.settle()?;
        }
        if changed {
            self.chain.reshape(self.origin.shape()?)?;
        }
        Ok(changed)
    }

    /// Reads `field` as text, if its type was guessed and it comes straight from the origin. True if that was done.
    pub fn read_as_text(&mut self, field: &str) -> Result<bool> {
        let done = (0..self.chain.verbs.len()).all(|at| self.chain.keeps(at, field)) && self.origin.read_as_text(field);
        if done {
            self.chain.reshape(self.origin.shape()?)?;
        }
        Ok(done)
    }

    /// Whether it can be opened more than once.
    pub fn is_restartable(&self) -> bool {
        self.origin.is_restartable()
            && self.origin.inputs().iter().all(Plan::is_restartable)
            && self.chain.verbs.iter().all(|verb| verb.is_restartable())
    }

    /// How many leading fields a raw line in `dialect` would stand for, if lines survive every verb.
    pub fn line_width(&self, dialect: &Dialect) -> Option<usize> {
        let width = self.origin.line_width(dialect)?;
        let mut steps = self.chain.verbs.iter().zip(&self.chain.shapes);
        let survives = steps.all(|(verb, input)| {
            verb.reads(input) != Needs::All && (0..width).all(|index| verb.keeps_field(input, index))
        });
        survives.then_some(width)
    }

    /// What an export in `dialect` asks for: raw lines where they can be had, and the fields that they do not cover.
    pub fn export_demand(&self, dialect: Option<&Dialect>) -> Demand {
        let Some(width) = dialect.and_then(|dialect| self.line_width(dialect)) else {
            return Demand::new(&self.context, Needs::All);
        };
        let mut needs = Needs::field(LINE);
        for field in &self.shape().fields.fields()[width..] {
            needs.add(field.name(), Needs::All);
        }
        Demand::new(&self.context, needs)
    }

    /// Starts reading; verbs that need all their input read it now. Batches hold exactly the wanted fields.
    pub fn open(&self, wanted: &Demand) -> Result<Stream> {
        let (stream, trailing) = self.open_before_trailing_taps(wanted)?;
        let tapped = trailing.into_iter().fold(stream, Stream::tapped);
        pruned(tapped, self.shape(), wanted)
    }

    /// As [`open`](Self::open), but leaves it to the caller to show rows to the taps that no other verb follows.
    pub(crate) fn open_before_trailing_taps(&self, wanted: &Demand) -> Result<(Stream, Vec<Arc<dyn Tap>>)> {
        let last_other = self.chain.verbs.iter().rposition(|verb| !verb.is_tap());
        let mut trailing = Vec::new();
        let (name, mut demands) = (self.name(), self.chain.demands(wanted));
        demands.iter_mut().for_each(|demand| demand.batch_bytes = demand.batch_bytes.min(self.context.batch_bytes()));
        let _span = tracing::debug_span!("open", input = name).entered();
        let mut stream = pruned(self.origin.open(&demands[0])?, &self.chain.shapes[0], &demands[0])?;
        for (at, verb) in self.chain.verbs.iter().enumerate() {
            let (shape, schema) = (&self.chain.shapes[at], stream.schema().clone());
            let input = Input {
                context: &self.context,
                name: &name,
                shape,
                schema,
                tapped: stream.taps().are_flowing(),
                pushed: false,
            };
            let _span = tracing::info_span!("verb", step = verb.describe()).entered();
            stream = match verb.open(&input, &demands[at + 1])? {
                Operator::Tap(tap) if Some(at) > last_other => {
                    trailing.push(tap);
                    continue;
                }
                operator => stream.through(operator)?,
            };
            stream = pruned(stream, &self.chain.shapes[at + 1], &demands[at + 1])?;
        }
        Ok((stream, trailing))
    }

    /// The steps from last to first, each with the fields that are read from it and its known order.
    pub fn explain(&self, wanted: &Demand) -> String {
        let mut text = String::new();
        self.explain_into(&mut text, wanted, 0);
        text
    }

    fn explain_into(&self, text: &mut String, wanted: &Demand, depth: usize) {
        let demands = self.chain.demands(wanted);
        let steps = std::iter::once(self.origin.describe()).chain(self.chain.verbs.iter().map(|verb| verb.describe()));
        for (at, step) in steps.collect::<Vec<_>>().into_iter().enumerate().rev() {
            let (shape, demand) = (&self.chain.shapes[at], &demands[at]);
            let schema = demand.schema(&shape.fields);
            let names =
                schema.fields().iter().map(|field| if field.name() == LINE { "<raw line>" } else { field.name() });
            let mut line = format!("{}{step}  fields: [{}]", "  ".repeat(depth), names.collect::<Vec<_>>().join(", "));
            if !shape.order.is_empty() {
                let _ = write!(line, "  order: [{}]", show_keys(&shape.order));
            }
            if at == 0 && !demand.filters.is_empty() {
                let filters: Vec<_> = demand.filters.iter().map(ToString::to_string).collect();
                let _ = write!(line, "  filters: [{}]", filters.join(", "));
            }
            let _ = writeln!(text, "{}", line.replace('\0', "_"));
        }
        for (index, input) in self.origin.inputs().iter().enumerate() {
            input.explain_into(text, &self.origin.demand_on(index, &demands[0]), depth + 1);
        }
    }
}

/// Drops the columns that `demand` does not ask for, and puts the rest in the order of `shape`.
fn pruned(stream: Stream, shape: &Shape, demand: &Demand) -> Result<Stream> {
    let schema = demand.pick(shape, stream.schema())?;
    Ok(stream.conformed(schema))
}
