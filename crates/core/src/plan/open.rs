//! Turning a rewritten plan into a stream. Nothing is read yet.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use arrow::datatypes::SchemaRef;
use cursorx_expr::{Needs, Provenance};

use super::explain::{Meter, Profile};
use super::rewrite::{Step, rewrite};
use super::{Filter, Input, Kind, Output, Plan, Pushdown, Tap, Taps, tapped};
use crate::batch::{needs_of, project};
use crate::error::{Error, Result};
use crate::stream::{Content, Morsel, Stream, deeper};

/// A plan that is ready to be read.
pub struct Opened {
    /// Its rows.
    pub input: Input,
    pub(crate) taps: Taps,
    /// The taps that no other verb follows, if they were left to the caller.
    pub(crate) trailing: Vec<Arc<dyn Tap>>,
    /// Whether rows can come out before every guess has met all its rows.
    pub(crate) has_open_guesses: bool,
    /// Whether rows can come out before all have been pushed in, if it is a channel's plan.
    pub is_flowing: bool,
    /// Reported when it is dropped.
    pub(crate) profile: Option<Profile>,
}

/// What opening carries from step to step.
struct Opening {
    /// The rows for the channel plan that is being opened.
    pushed: Option<Stream>,
    /// A meter for each step, in the order in which `explain` lists them.
    meters: Option<Vec<(*const Step, Arc<Meter>)>>,
}

impl Plan {
    /// Rewrites the plan for the `needs` of its reader, and opens it.
    ///
    /// With `leaves_trailing`, it is the caller that shows rows to the taps that no other verb follows.
    pub(crate) fn open(&self, needs: &Needs, leaves_trailing: bool) -> Result<Opened> {
        let context = self.context();
        let root = rewrite(self, Pushdown::new(context, needs.clone()), Vec::new())?;
        let mut opening = Opening { pushed: None, meters: context.profile_hook().map(|_| Vec::new()) };
        let mut opened = opening.open(&root, leaves_trailing)?;
        opened.profile = opening.meters.map(|meters| Profile::new(&root, &meters.into_iter().collect()));
        Ok(opened)
    }

    /// Exactly the rows and columns that are `wanted`, for a scan that is made of plans without channels.
    pub fn stream(&self, wanted: Pushdown) -> Result<Stream> {
        let predicates = Filter(wanted.filters).predicates(&self.properties().fields)?;
        let root = rewrite(self, Pushdown { filters: Vec::new(), ..wanted }, predicates)?;
        Ok(Opening { pushed: None, meters: None }.open(&root, false)?.input.stream)
    }
}

impl Opened {
    /// Commits the channels that have seen all their rows, once nothing more is to be read.
    pub fn commit_taps(&mut self) -> Result<()> {
        self.taps.commit(true)
    }

    /// Moves its stream out, and leaves one with no rows.
    pub fn take_input(&mut self) -> Input {
        let Input { name, properties, schema, is_tapped, .. } = &self.input;
        let stream = Stream::from_iter(self.input.context(), []);
        let empty = Input {
            stream,
            name: name.clone(),
            properties: properties.clone(),
            schema: schema.clone(),
            is_tapped: *is_tapped,
        };
        std::mem::replace(&mut self.input, empty)
    }

    fn new(step: &Step, stream: Stream, schema: SchemaRef) -> Self {
        let (name, properties) = (step.plan.name().into(), step.plan.properties().clone());
        let input = Input { stream, name, properties, schema, is_tapped: false };
        Self {
            input,
            taps: Taps::default(),
            trailing: Vec::new(),
            has_open_guesses: false,
            is_flowing: false,
            profile: None,
        }
    }
}

impl Opening {
    fn open(&mut self, step: &Step, leaves_trailing: bool) -> Result<Opened> {
        let meter = self.meters.as_mut().map(|meters| {
            meters.push((step, Arc::default()));
            meters[meters.len() - 1].1.clone()
        });
        let schema = step.wanted.schema(&step.plan.properties().fields);
        let mut opened = deeper(|| self.open_node(step, schema.clone(), meter.as_deref(), leaves_trailing))?;
        opened.input.stream = watched(opened.input.stream, schema.clone(), meter);
        opened.input.schema = schema;
        opened.input.is_tapped = opened.taps.are_flowing();
        Ok(opened)
    }

    fn open_node(
        &mut self,
        step: &Step,
        schema: SchemaRef,
        meter: Option<&Meter>,
        leaves_trailing: bool,
    ) -> Result<Opened> {
        let plan = &step.plan;
        let read_once = || Error::usage(format!("{} can be read only once", plan.name()));
        match &plan.0.kind {
            Kind::Scan(scan) => {
                let mut read = needs_of(&step.wanted.filters, &plan.properties().fields);
                read.merge(&step.wanted.needs);
                let mut fields = plan.properties().fields.fields().iter().filter(|field| read.contains(field.name()));
                let has_open_guesses = fields.any(|field| Provenance::of(field).is_guess);
                let stream = scan.read().open(&step.wanted)?;
                Ok(Opened { has_open_guesses, ..Opened::new(step, stream, schema) })
            }
            Kind::Pushed(_) => {
                Ok(Opened { is_flowing: true, ..Opened::new(step, self.pushed.take().ok_or_else(read_once)?, schema) })
            }
            Kind::Resumed(opened) => {
                let mut opened = opened.lock().take().ok_or_else(read_once)?;
                for tap in std::mem::take(&mut opened.trailing) {
                    opened.input.stream = tapped(opened.input.stream, tap, &mut opened.taps);
                }
                Ok(Opened { is_flowing: false, ..opened })
            }
            Kind::Tap(branch) => {
                let mut opened = self.open(&step.inputs[0], leaves_trailing)?;
                let tap = branch.clone().open(&mut |pushed| {
                    self.pushed = Some(pushed);
                    self.open(&step.inputs[1], false)
                })?;
                if leaves_trailing {
                    opened.trailing.push(tap);
                } else {
                    opened.input.stream = tapped(opened.input.stream, tap, &mut opened.taps);
                }
                Ok(opened)
            }
            Kind::Operator(operator) => {
                let context = meter
                    .map_or_else(|| plan.context().clone(), |meter| plan.context().counting_spill_in(&meter.spilled));
                let mut opened = Opened::new(step, Stream::from_iter(&context, []), schema.clone());
                let mut inputs = Vec::new();
                for (index, input) in step.inputs.iter().enumerate() {
                    let Opened { mut input, taps, has_open_guesses, is_flowing, .. } = self.open(input, false)?;
                    let is_drained = step.traits.drained_inputs.contains(&index);
                    opened.taps.adopt(taps, is_drained);
                    opened.has_open_guesses |= has_open_guesses && !is_drained;
                    opened.is_flowing |= is_flowing && !is_drained;
                    input.stream = input.stream.within(&context);
                    inputs.push(input);
                }
                let is_small = inputs.iter().all(|input| input.stream.is_small());
                let Pushdown { needs, limit, .. } = &step.wanted;
                let output = Output { needs: needs.clone(), schema, limit: *limit, filter: step.filter.clone() };
                opened.input.stream = operator.open(inputs, &output)?.small_if(is_small);
                Ok(opened)
            }
        }
    }
}

/// One node's stream, with exactly the columns of `schema` and without empty batches.
fn watched(stream: Stream, schema: SchemaRef, meter: Option<Arc<Meter>>) -> Stream {
    stream.through(|input| {
        move || {
            let start = meter.as_ref().map(|meter| (meter, Instant::now()));
            let pulled = input.pull();
            start.inspect(|(meter, start)| _ = meter.nanos.fetch_add(start.elapsed().as_nanos() as u64, Relaxed));
            let Morsel { span, content } = pulled?;
            let content = content.and_then(|batch| {
                meter.iter().for_each(|meter| _ = meter.rows.fetch_add(batch.num_rows() as u64, Relaxed));
                if batch.num_rows() == 0 { Content::Empty } else { project(&batch, &schema).into() }
            });
            Ok(Morsel { span, content })
        }
    })
}
