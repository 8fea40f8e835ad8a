//! A channel while it runs: the stages that pushed batches go through, and the sink that they end in.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use cursorx_core::engine::{
    Demand, Halt, Input, Operator, Plan, Shape, Sink, Stage, Stream, Tap, Target, Ticket, Turnstile, Verb, conform,
    tap_stage,
};
use cursorx_core::{Context, Cursor, Error, Result, TableBuilder};
use cursorx_expr::Needs;
use parking_lot::RwLock;

use crate::channel::{End, State};

/// What is asked of the channel's input, and of each of its verbs.
pub(crate) fn demands(context: &Context, state: &State, shapes: &[Shape]) -> Vec<Demand> {
    let keeps_rows = !matches!(state.end, End::Open) || state.verbs.iter().any(|verb| verb.needs_all_rows());
    let mut demands = vec![Demand::new(context, if keeps_rows { Needs::All } else { Needs::none() })];
    for (verb, input) in state.verbs.iter().zip(shapes).rev() {
        demands.insert(0, verb.demand(input, &demands[0]));
    }
    demands
}

pub(crate) struct Branch {
    name: String,
    /// The columns that it takes from its sources.
    columns: SchemaRef,
    next: AtomicU64,
    halt: Halt,
    /// Gone once it has finished.
    parts: RwLock<Option<Parts>>,
}

struct Parts {
    stages: Vec<Box<dyn Stage>>,
    /// The channels that branch off this one.
    taps: Vec<Arc<dyn Tap>>,
    sink: BranchSink,
}

enum BranchSink {
    Nowhere,
    Table(Turnstile<TableBuilder>),
    Target(Box<dyn Sink<Output = ()>>),
    /// A verb that takes all the rows in, and what is left to do with the rows that it gives.
    Verb {
        sink: Box<dyn Sink<Output = Stream>>,
        shape: Shape,
        rest: Vec<Arc<dyn Verb>>,
        target: Option<Arc<dyn Target>>,
    },
}

impl Branch {
    pub fn open(state: &State, source: &Input<'_>) -> Result<Self> {
        let (context, name) = (source.context, source.name);
        let shapes = state.shapes(source.shape)?;
        let demands = demands(context, state, &shapes);
        let columns = demands[0].pick(&shapes[0], &source.schema)?;
        let columns = if state.sources > 1 { cursorx_core::engine::plain_schema(&columns) } else { columns };
        let (mut schema, mut stages, mut taps) = (columns.clone(), Vec::<Box<dyn Stage>>::new(), Vec::new());
        let target = if let End::Written(target) = &state.end { Some(target.clone()) } else { None };
        let mut collector = None;
        for (at, verb) in state.verbs.iter().enumerate() {
            let (shape, wanted) = (&shapes[at + 1], &demands[at + 1]);
            match verb.open(
                &Input { context, name, shape: &shapes[at], schema: schema.clone(), tapped: true, pushed: true },
                wanted,
            )? {
                Operator::Pass => {}
                Operator::Stage(made, stage) => {
                    schema = made;
                    stages.push(stage);
                }
                Operator::Tap(tap) => {
                    taps.push(tap.clone());
                    stages.push(tap_stage(tap));
                }
                Operator::Sink(sink) => {
                    let (shape, rest) = (shape.clone(), state.verbs[at + 1..].to_vec());
                    collector = Some(BranchSink::Verb { sink, shape, rest, target: target.clone() });
                    break;
                }
            }
            schema = wanted.pick(shape, &schema)?;
            let picked = schema.clone();
            stages.push(Box::new(move |batch| conform(&batch, &picked)));
        }
        let shape = &shapes[shapes.len() - 1];
        let sink = match (collector, target) {
            (Some(collector), _) => collector,
            (None, Some(target)) => {
                BranchSink::Target(target.open(&Input { context, name, shape, schema, tapped: true, pushed: true })?)
            }
            (None, None) if demands[demands.len() - 1].needs.is_none() => BranchSink::Nowhere,
            (None, None) => BranchSink::Table(Turnstile::new(TableBuilder::new(context, name, shape.clone()))),
        };
        Ok(Self {
            name: name.into(),
            columns,
            next: 0.into(),
            halt: Halt::default(),
            parts: Some(Parts { stages, taps, sink }).into(),
        })
    }

    pub fn claim(&self) -> u64 {
        self.next.fetch_add(1, Relaxed)
    }

    pub fn push(&self, batch: &RecordBatch, number: u64, last: bool) -> Result<()> {
        let _guard = self.halt.on_panic();
        let (parts, mut ticket) = (self.parts.read(), Ticket { number, last, halt: &self.halt });
        let parts = parts.as_ref().ok_or_else(|| Error::usage("the channel has finished, and takes no more rows"))?;
        let pushed = conform(batch, &self.columns).and_then(|batch| {
            let batch = parts.stages.iter().try_fold(batch, |batch, stage| stage.apply(batch, &mut ticket))?;
            match &parts.sink {
                BranchSink::Nowhere => Ok(()),
                BranchSink::Table(table) => table.pass(&ticket, |table| table.push(batch)),
                BranchSink::Target(sink) => sink.push(batch, &ticket),
                BranchSink::Verb { sink, .. } => sink.push(batch, &ticket),
            }
        });
        pushed.inspect_err(|_| self.halt.at(number))
    }

    /// Ends the channel, and gives its rows unless they were written or not kept.
    pub fn finish(&self) -> Result<Option<Cursor>> {
        self.push(&RecordBatch::new_empty(self.columns.clone()), self.claim(), true)?;
        let Some(Parts { taps, sink, .. }) = self.parts.write().take() else { return Ok(None) };
        taps.iter().try_for_each(|tap| tap.commit())?;
        match sink {
            BranchSink::Nowhere => Ok(None),
            BranchSink::Table(table) => Ok(Some(table.into_inner().finish()?.cursor())),
            BranchSink::Target(sink) => sink.finish().map(|()| None),
            BranchSink::Verb { sink, shape, rest, target } => {
                let mut plan = Plan::from_stream(&self.name, shape, sink.finish()?)?;
                rest.into_iter().try_for_each(|verb| plan.attach(verb))?;
                match target {
                    Some(target) => plan.export(&*target).map(|()| None),
                    None => Ok(Some(plan.into())),
                }
            }
        }
    }
}
