//! The streaming verbs, written once for cursors, tables and channels.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use cursorx_expr::{Expr, ExprKind, IntoExpr, IntoNamed, Named, Needs, col};

use crate::aggregate::Grouping;
use crate::batch::Hidden;
use crate::cursor::{Cursor, Flow};
use crate::error::{Error, Result};
use crate::fields::{exprs, named};
use crate::join::{Join, Lookup, Matching};
use crate::operators::{
    CheckOrder, Conjx, FirstOfRuns, MapBatches, Project, Unnest, Window, extract_windows, on_members,
};
use crate::order::{IntoSortKey, sort_keys};
use crate::plan::{Filter, Limit, Plan};
use crate::table::Table;

/// An empty list of keys or fields, where `[]` would leave its type open.
pub const NONE: [&str; 0] = [];

/// The verbs that need no more than a batch of rows at a time. All keep the order of their input.
///
/// Expressions are text, such as `"Amount > 100"`, or built, such as `col("Amount").gt(100)`, and are
/// checked against the fields at once. In any verb they may look along the order with `#`, `x[-1]`,
/// `cum`, `seq`, `rank` and `ranki`, which run over the whole flow.
pub trait Verbs: Flow {
    /// Keeps the rows where `condition` is neither null nor false.
    ///
    /// ```
    /// # use cursorx_core::*;
    /// # let job = Context::builder().build()?;
    /// let orders = Table::from_rows(&job, ["Amount"], [[40], [250], [900]])?;
    /// assert_eq!(orders.select("Amount > 100")?.len(), 2);
    /// # Ok::<(), Error>(())
    /// ```
    fn select(self, condition: impl IntoExpr) -> Result<Self> {
        with_windows(self, vec![condition.into_expr()?], |flow, conditions| flow.attach(Filter(conditions)))
    }

    /// Replaces the fields by these. It is `new` in scripts.
    ///
    /// ```
    /// # use cursorx_core::*;
    /// # let job = Context::builder().build()?;
    /// let orders = Table::from_rows(&job, ["Price", "Count"], [[5, 3]])?;
    /// assert_eq!(orders.project(["Price * Count:Total"])?.value(0, "Total")?, Value::Int(15));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "new")]
    fn project(self, fields: impl IntoIterator<Item = impl IntoNamed>) -> Result<Self> {
        with_named_windows(self, named(fields)?, |flow, fields| flow.attach(Project::Only(fields)))
    }

    /// Adds fields, each of which may read those before it.
    ///
    /// ```
    /// # use cursorx_core::*;
    /// # let job = Context::builder().build()?;
    /// let days = Table::from_rows(&job, ["Sales"], [[10], [25]])?;
    /// let days = days.derive(["Sales - Sales[-1]:Rise", "cum(Sales):SoFar"])?;
    /// assert_eq!((days.value(1, "Rise")?, days.value(1, "SoFar")?), (Value::Int(15), Value::Int(35)));
    /// # Ok::<(), Error>(())
    /// ```
    fn derive(self, fields: impl IntoIterator<Item = impl IntoNamed>) -> Result<Self> {
        named(fields)?.into_iter().try_fold(self, |flow, field| {
            with_named_windows(flow, vec![field], |flow, mut fields| flow.attach(Project::Append(fields.remove(0))))
        })
    }

    /// Assigns to fields, one after another; a field may change its type. A name that is
    /// assigned and then read, but is no field, is a local one.
    ///
    /// ```
    /// # use cursorx_core::*;
    /// # let job = Context::builder().build()?;
    /// let people = Table::from_rows(&job, ["Name"], [["ada"]])?;
    /// assert_eq!(people.run(["Name = upper(Name)"])?.value(0, "Name")?, Value::from("ADA"));
    /// # Ok::<(), Error>(())
    /// ```
    fn run(self, assignments: impl IntoIterator<Item = impl IntoExpr>) -> Result<Self> {
        let mut steps = Vec::new();
        for assignment in assignments {
            flatten_assignments(assignment.into_expr()?, &mut steps)?;
        }
        let mut flow = self;
        for (at, (name, value)) in steps.iter().enumerate() {
            if looks_back_at(value, name) {
                return Err(Error::usage(format!(
                    "run cannot read {name} in earlier rows while it changes it: for the old values use derive, and for a running sum cum({name})"
                )));
            }
            let may_be_local = steps[at + 1..].iter().any(|(_, later)| later.needs().contains(name));
            flow = with_windows(flow, vec![value.clone()], |flow, mut value| {
                flow.attach(Project::Assign { name: name.clone(), value: value.remove(0), may_be_local })
            })?;
        }
        flow.attach(Project::DropLocals)
    }

    /// Gives fields new names, from the first of each pair to the second.
    ///
    /// ```
    /// # use cursorx_core::*;
    /// # let job = Context::builder().build()?;
    /// let orders = Table::from_rows(&job, ["Id", "Amount"], [[1, 40]])?;
    /// assert_eq!(orders.rename([("Amount", "Total")])?.to_string(), "Id\tTotal\n1\t40");
    /// # Ok::<(), Error>(())
    /// ```
    fn rename(self, pairs: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Result<Self> {
        self.attach(Project::Rename(pairs.into_iter().map(|(from, to)| (from.into(), to.into())).collect()))
    }

    /// Leaves fields out. It is `drop` in scripts.
    ///
    /// ```
    /// # use cursorx_core::*;
    /// # let job = Context::builder().build()?;
    /// let orders = Table::from_rows(&job, ["Id", "Amount"], [[1, 40]])?;
    /// assert_eq!(orders.without(["Id"])?.to_string(), "Amount\n40");
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "drop")]
    fn without(self, fields: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        self.attach(Project::Drop { names: fields.into_iter().map(Into::into).collect(), must_exist: true })
    }

    /// Makes the record `value` the row, or any other value its only field. It is `cs.(r)` in scripts.
    ///
    /// ```
    /// # use cursorx_core::*;
    /// # let job = Context::builder().build()?;
    /// let orders = Table::from_rows(&job, ["Id", "Amount"], [[1, 40]])?;
    /// let nested = orders.project(["~:Order"])?;
    /// assert_eq!(nested.expand("Order")?.to_string(), "Id\tAmount\n1\t40");
    /// # Ok::<(), Error>(())
    /// ```
    fn expand(self, value: impl IntoNamed) -> Result<Self> {
        with_named_windows(self, named([value])?, |flow, mut value| flow.attach(Project::Expand(value.remove(0))))
    }

    /// Keeps the first `rows` rows and stops reading. After a sort, only that many rows are ever kept.
    ///
    /// ```
    /// # use cursorx_core::*;
    /// # let job = Context::builder().build()?;
    /// let numbers = Table::from_rows(&job, ["n"], [[3], [1], [3]])?;
    /// assert_eq!(numbers.limit(2)?.to_string(), "n\n3\n1");
    /// # Ok::<(), Error>(())
    /// ```
    fn limit(self, rows: u64) -> Result<Self> {
        self.attach(Limit { skip: 0, take: rows })
    }

    /// One row for each member of `list`: a record's fields, or any other value as the only field.
    ///
    /// ```
    /// # use cursorx_core::*;
    /// # let job = Context::builder().build()?;
    /// let posts = Table::from_rows(&job, ["Tags"], [["red,blue"], ["green"]])?;
    /// assert_eq!(posts.conj("Tags.split@c():Tag")?.to_string(), "Tag\nred\nblue\ngreen");
    /// # Ok::<(), Error>(())
    /// ```
    fn conj(self, list: impl IntoNamed) -> Result<Self> {
        let list = list.into_named()?;
        let member = Hidden::Member.column().named(list.name());
        let unnest =
            |flow: Self, mut list: Vec<Expr>| flow.attach(Unnest(list.remove(0)))?.attach(Project::Expand(member));
        with_windows(self, vec![list.expr], unnest)
    }

    /// One row of `fields` for each member of `list`. In them `~` is the member and `#` its position
    /// from 1, and a member's field hides the parent row's.
    ///
    /// ```
    /// # use cursorx_core::*;
    /// # let job = Context::builder().build()?;
    /// let posts = Table::from_rows(&job, ["Id", "Tags"], [["p1", "red,blue"]])?;
    /// let tags = posts.news("Tags.split(\",\")", ["Id", "~:Tag"])?;
    /// assert_eq!(tags.value(1, "Tag")?, Value::from("blue"));
    /// # Ok::<(), Error>(())
    /// ```
    fn news(self, list: impl IntoExpr, fields: impl IntoIterator<Item = impl IntoNamed>) -> Result<Self> {
        let fields: Vec<_> = named(fields)?.into_iter().map(on_members).collect();
        with_windows(self, vec![list.into_expr()?], |flow, mut list| {
            flow.attach(Unnest(list.remove(0)))?.project(fields)
        })
    }

    /// States that the rows are in this order, so that later verbs can rely on it. A row that is not is an error.
    ///
    /// ```
    /// # use cursorx_core::*;
    /// # let job = Context::builder().build()?;
    /// let numbers = Table::from_rows(&job, ["n"], [[3], [1], [3]])?;
    /// let error = numbers.ordered(["n"]).unwrap_err();
    /// assert!(matches!(error.kind(), ErrorKind::NotSorted { row: 2, .. }));
    /// # Ok::<(), Error>(())
    /// ```
    fn ordered(self, keys: impl IntoIterator<Item = impl IntoSortKey>) -> Result<Self> {
        self.attach(CheckOrder(sort_keys(keys)?))
    }

    /// Keeps the first row of each run of adjacent equal keys. It is `group@1` in scripts.
    ///
    /// ```
    /// # use cursorx_core::*;
    /// # let job = Context::builder().build()?;
    /// let states = Table::from_rows(&job, ["State"], [["up"], ["up"], ["down"], ["up"]])?;
    /// assert_eq!(states.first_of_runs(["State"])?.to_string(), "State\nup\ndown\nup");
    /// # Ok::<(), Error>(())
    /// ```
    fn first_of_runs(self, keys: impl IntoIterator<Item = impl IntoExpr>) -> Result<Self> {
        with_windows(self, exprs(keys)?, |flow, keys| flow.attach(FirstOfRuns(keys)))
    }

    /// Passes each batch through the caller's closure, on several threads at once.
    ///
    /// The closure is first given an empty batch, to learn the fields of what it makes. A panic in it
    /// stops the other workers and then continues on the thread that reads.
    ///
    /// ```
    /// # use cursorx_core::*;
    /// # let job = Context::builder().build()?;
    /// let orders = Table::from_rows(&job, ["Id", "Amount"], [[1, 40]])?;
    /// assert_eq!(orders.map_batches(|batch| Ok(batch.project(&[1])?))?.to_string(), "Amount\n40");
    /// # Ok::<(), Error>(())
    /// ```
    fn map_batches(self, map: impl Fn(RecordBatch) -> Result<RecordBatch> + Send + Sync + 'static) -> Result<Self> {
        self.attach(MapBatches(Arc::new(map)))
    }

    /// Looks each row up in `table`, which is held in memory with an index on its keys. See [`Join`].
    ///
    /// ```
    /// # use cursorx_core::*;
    /// # let job = Context::builder().build()?;
    /// let states = Table::from_rows(&job, ["Abbr", "Name"], [["TX", "Texas"]])?;
    /// let people = Table::from_rows(&job, ["State"], [["TX"], ["??"]])?;
    /// let found = people.join(&states, Join::on(["State"], ["Abbr"])?.fields(["Name"])?.misses(Misses::Drop))?;
    /// assert_eq!((found.len(), found.value(0, "Name")?), (1, Value::from("Texas")));
    /// # Ok::<(), Error>(())
    /// ```
    fn join(self, table: &Table, join: Join) -> Result<Self> {
        with_windows(self, join.keys().to_vec(), |flow, keys| {
            let join = Matching::new(join.with_keys(keys), |_| table.keys().to_vec())?;
            flow.attach_operator(Arc::new(Lookup(join)), vec![table.cursor().into_plan()?])
        })
    }

    /// Replaces `field` by the record of `table` whose key it holds, or by null. Later verbs read it as `field.member`.
    ///
    /// ```
    /// # use cursorx_core::*;
    /// # let job = Context::builder().build()?;
    /// let states = Table::from_rows(&job, ["Abbr", "Name"], [["TX", "Texas"]])?.with_keys(["Abbr"])?;
    /// let people = Table::from_rows(&job, ["State"], [["TX"]])?;
    /// assert_eq!(people.switch("State", &states)?.project(["State.Name"])?.to_string(), "Name\nTexas");
    /// # Ok::<(), Error>(())
    /// ```
    fn switch(self, field: &str, table: &Table) -> Result<Self> {
        self.join(table, Join::on([col(field)], NONE)?.record(field))
    }
}

impl<F: Flow> Verbs for F {}

/// The rows of each cursor in turn. Fields are matched by name and widened to common types; differing sets of fields are an error.
///
/// ```
/// # use cursorx_core::*;
/// # let job = Context::builder().build()?;
/// let january = Table::from_rows(&job, ["Day", "Sales"], [[31, 10]])?;
/// let february = Table::from_rows(&job, ["Sales", "Day"], [[20, 1]])?;
/// assert_eq!(conjx([january.cursor(), february.cursor()])?.collect()?.to_string(), "Day\tSales\n31\t10\n1\t20");
/// # Ok::<(), Error>(())
/// ```
pub fn conjx(cursors: impl IntoIterator<Item = Cursor>) -> Result<Cursor> {
    let plans = plans_of(cursors)?;
    let names = plans.iter().map(|plan| plan.name().into()).collect();
    Plan::combine(Arc::new(Conjx { names }), plans).map(Cursor::from)
}

/// The plans of `cursors` that are to be combined.
pub fn plans_of(cursors: impl IntoIterator<Item = Cursor>) -> Result<Vec<Plan>> {
    let plans = cursors.into_iter().map(Cursor::into_plan).collect::<Result<Vec<_>>>()?;
    if plans.is_empty() { Err(Error::usage("there are no cursors to combine")) } else { Ok(plans) }
}

/// Attaches a hidden field for each calculation along the order in `exprs`, calls `attach` with
/// expressions that read those fields instead, and drops the fields again.
pub fn with_windows<F: Flow>(flow: F, exprs: Vec<Expr>, attach: impl FnOnce(F, Vec<Expr>) -> Result<F>) -> Result<F> {
    let context = flow.job();
    let mut found: Vec<Window> = Vec::new();
    let exprs = exprs.iter().map(|expr| extract_windows(&context, expr, &mut found)).collect::<Result<_>>()?;
    let names: Vec<_> = found.iter().map(|window| window.name.clone()).collect();
    let flow = attach(found.into_iter().try_fold(flow, F::attach)?, exprs)?;
    if names.is_empty() { Ok(flow) } else { flow.attach(Project::Drop { names, must_exist: false }) }
}

/// As [`with_windows`], for the keys and outputs of a grouping.
pub fn with_grouping_windows<F: Flow>(
    flow: F,
    grouping: Grouping,
    attach: impl FnOnce(F, Grouping) -> Result<F>,
) -> Result<F> {
    let key_count = grouping.keys.len();
    with_named_windows(flow, [grouping.keys, grouping.outputs].concat(), |flow, mut keys| {
        let outputs = keys.split_off(key_count);
        attach(flow, Grouping { keys, outputs, ..grouping })
    })
}

/// As [`with_windows`], for fields. They keep the names they had as written.
fn with_named_windows<F: Flow>(
    flow: F,
    fields: Vec<Named>,
    attach: impl FnOnce(F, Vec<Named>) -> Result<F>,
) -> Result<F> {
    with_windows(flow, fields.iter().map(|field| field.expr.clone()).collect(), |flow, exprs| {
        let rewritten =
            |(field, expr): (Named, Expr)| if expr == field.expr { field } else { expr.named(field.name()) };
        attach(flow, fields.into_iter().zip(exprs).map(rewritten).collect())
    })
}

/// Whether `expr` holds `x[-k]` of the field `name`. Row by row that would be a new value, and here it would be an old one.
fn looks_back_at(expr: &Expr, name: &str) -> bool {
    let is_back = |rows: &Expr| {
        rows.bind(&Schema::empty()).is_ok_and(|rows| matches!(rows.constant(), Some(cursorx_expr::Value::Int(..0))))
    };
    let found = expr.rewrite(&mut |node| match &node.kind {
        ExprKind::Offset(value, rows)
            if is_back(rows) && matches!(value.needs(), Needs::Only(read) if read.contains_key(name)) =>
        {
            Err(())
        }
        _ => Ok(None),
    });
    found.is_err()
}

fn flatten_assignments(expr: Expr, steps: &mut Vec<(String, Expr)>) -> Result<()> {
    match &expr.kind {
        ExprKind::Assign(name, value) => steps.push((name.clone(), (**value).clone())),
        ExprKind::Sequence(parts) => parts.iter().try_for_each(|part| flatten_assignments(part.clone(), steps))?,
        _ => return Err(Error::usage(format!("run takes assignments such as F=x, not {expr}"))),
    }
    Ok(())
}
