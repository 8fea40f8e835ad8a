//! The verbs that may need all their input, written once for cursors, tables and channels.

use std::sync::Arc;

use cursorx_core::internal::{Adjacent, Grouping, Hidden, named, sort_keys, with_grouping_windows, with_windows};
use cursorx_core::{
    Cursor, Error, Expr, Flow, IntoExpr, IntoNamed, IntoSortKey, Join, NONE, Result, SortKey, Table, Value, Verbs, col,
    lit,
};
use cursorx_expr::original::Subtype;
use cursorx_expr::{Args, ExprKind, call};

use crate::groupx::Groupx;
use crate::lookup::{ExternalLookup, Strategy};
use crate::sortx::{Sortx, Spooled};

/// Sorting, grouping and joining within the budget. What does not fit spills to unnamed files.
///
/// Aggregates are `sum`, `count`, `avg`, `min`, `max`, `icount`, `median`, `first`, `last`, `top`,
/// `maxp`, `minp`, `stdev`, `variance` and `corr`. They skip nulls, and the earlier row wins a tie.
pub trait ExternalVerbs: Flow {
    /// Sorts rows in any order by `keys`, stably, with nulls first unless a [`SortKey`] says otherwise.
    ///
    /// It costs nothing if the rows are known to be in that order, and keeps only n rows if `limit(n)` follows.
    ///
    /// ```
    /// # use {cursorx_core::*, cursorx_external::*};
    /// # let job = Context::builder().build()?;
    /// let orders = Table::from_rows(&job, ["Day", "Amount"], [[2, 10], [1, 5], [1, 8]])?;
    /// let sorted = orders.sortx([col("Day"), col("Amount").desc()])?;
    /// assert_eq!(sorted.to_string(), "Day\tAmount\n1\t8\n1\t5\n2\t10");
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "sort")]
    fn sortx(self, keys: impl IntoIterator<Item = impl IntoSortKey>) -> Result<Self> {
        let keys = sort_keys(keys)?;
        if keys.is_empty() {
            return Err(Error::usage("sortx needs at least one key"));
        }
        with_windows(self.kept(), keys.iter().map(|key| key.expr.clone()).collect(), |flow, exprs| {
            flow.attach(Sortx(keys.iter().zip(exprs).map(|(key, expr)| SortKey { expr, ..*key }).collect()))
        })
    }

    /// One row for each distinct key of rows in any order, ordered by key. Null is a key; without keys there is one row.
    ///
    /// Keys and every aggregate's state can spill. If the rows are known to be in key order, it streams.
    ///
    /// ```
    /// # use {cursorx_core::*, cursorx_external::*};
    /// # let job = Context::builder().build()?;
    /// let orders = Table::from_rows(&job, ["Seller", "Amount"], [[9, 10], [7, 25], [9, 5]])?;
    /// let sellers = orders.cursor().groupx(["Seller"], ["max(Amount):Best"])?;
    /// assert_eq!(sellers.collect()?.to_string(), "Seller\tBest\n7\t25\n9\t10");
    /// # Ok::<(), Error>(())
    /// ```
    fn groupx(
        self,
        keys: impl IntoIterator<Item = impl IntoNamed>,
        outputs: impl IntoIterator<Item = impl IntoNamed>,
    ) -> Result<Self> {
        group_by_key(self, Grouping::new(keys, outputs)?, false)
    }

    /// As [`groupx`](Self::groupx), in any order, which is faster for many groups. It is `groupx@u` in scripts.
    ///
    /// ```
    /// # use {cursorx_core::*, cursorx_external::*};
    /// # let job = Context::builder().build()?;
    /// let orders = Table::from_rows(&job, ["Seller", "Amount"], [[9, 10], [7, 25], [9, 5]])?;
    /// assert_eq!(orders.cursor().groupx_unordered(["Seller"], NONE)?.count()?, 2);
    /// # Ok::<(), Error>(())
    /// ```
    fn groupx_unordered(
        self,
        keys: impl IntoIterator<Item = impl IntoNamed>,
        outputs: impl IntoIterator<Item = impl IntoNamed>,
    ) -> Result<Self> {
        group_by_key(self, Grouping::new(keys, outputs)?, true)
    }

    /// [`groupx`](Self::groupx) as a table keyed by `keys`. It is an error if that does not fit the budget.
    ///
    /// ```
    /// # use {cursorx_core::*, cursorx_external::*};
    /// # let job = Context::builder().build()?;
    /// let orders = Table::from_rows(&job, ["Seller", "Amount"], [[9, 10], [7, 25], [9, 5]])?;
    /// let sellers = orders.groups(["Seller"], ["sum(Amount):Total", "count(1):Orders"])?;
    /// assert_eq!(sellers.to_string(), "Seller\tTotal\tOrders\n7\t25\t1\n9\t15\t2");
    /// # Ok::<(), Error>(())
    /// ```
    fn groups(
        self,
        keys: impl IntoIterator<Item = impl IntoNamed>,
        outputs: impl IntoIterator<Item = impl IntoNamed>,
    ) -> Result<Self::Outcome<Table>> {
        let keys = named(keys)?;
        let count = keys.len();
        self.groupx(keys, outputs)?.finish_with(move |groups| {
            let table = groups.collect()?;
            let names: Vec<_> = table.schema().fields()[..count].iter().map(|field| field.name().clone()).collect();
            table.with_keys(names)
        })
    }

    /// The value of each of `outputs` over all the rows.
    ///
    /// ```
    /// # use {cursorx_core::*, cursorx_external::*};
    /// # let job = Context::builder().build()?;
    /// let numbers = Table::from_rows(&job, ["n"], [[3], [1], [3]])?;
    /// assert_eq!(numbers.total(["sum(n)", "icount(n)"])?, [Value::Int(7), Value::Int(2)]);
    /// # Ok::<(), Error>(())
    /// ```
    fn total(self, outputs: impl IntoIterator<Item = impl IntoExpr>) -> Result<Self::Outcome<Vec<Value>>> {
        let numbered = outputs
            .into_iter()
            .enumerate()
            .map(|(at, output)| Ok(output.into_expr()?.named(format!("total {}", at + 1))));
        self.groupx(NONE, numbered.collect::<Result<Vec<_>>>()?)?.finish_with(|totals| {
            let row = totals.collect()?;
            row.schema().fields().iter().map(|field| row.value(0, field.name())).collect()
        })
    }

    /// The sorted distinct values of `value`, null among them, as a [`Value::List`].
    ///
    /// ```
    /// # use {cursorx_core::*, cursorx_external::*};
    /// # let job = Context::builder().build()?;
    /// let numbers = Table::from_rows(&job, ["n"], [[3], [1], [3]])?;
    /// assert_eq!(numbers.id("n")?.to_string(), "[1,3]");
    /// # Ok::<(), Error>(())
    /// ```
    fn id(self, value: impl IntoExpr) -> Result<Self::Outcome<Value>> {
        self.groupx([value.into_expr()?.named("id")], NONE)?.finish_with(|ids| {
            let ids = ids.collect()?;
            Ok(Subtype::of(ids.schema().field(0)).detach(Value::List(ids.column("id")?)))
        })
    }

    /// One row for each run of adjacent rows with equal `keys`, in the order they come. No order is checked.
    ///
    /// It streams, unless `icount` or `median` is asked for: those keep their values, spilling if need be.
    ///
    /// ```
    /// # use {cursorx_core::*, cursorx_external::*};
    /// # let job = Context::builder().build()?;
    /// let games = Table::from_rows(&job, ["Result"], [["won"], ["won"], ["lost"], ["won"]])?;
    /// let streaks = games.group(["Result"], ["count(1):Length"])?;
    /// assert_eq!(streaks.to_string(), "Result\tLength\nwon\t2\nlost\t1\nwon\t1");
    /// # Ok::<(), Error>(())
    /// ```
    fn group(
        self,
        keys: impl IntoIterator<Item = impl IntoNamed>,
        outputs: impl IntoIterator<Item = impl IntoNamed>,
    ) -> Result<Self> {
        let grouping = Grouping { is_of_runs: true, ..Grouping::new(keys, outputs)? };
        match grouping.is_holistic() {
            true if grouping.keys.is_empty() => group_by_key(self, grouping, false),
            true => by_run_number(self, call("ranki", grouping.keys.iter().map(|key| key.expr.clone())), grouping),
            false => with_grouping_windows(self, grouping, |flow, grouping| {
                flow.attach(Adjacent { grouping, starts_when: None })
            }),
        }
    }

    /// As [`group`](Self::group), with a run starting at each row where `starts` is true. It is `group@i` in scripts.
    ///
    /// ```
    /// # use {cursorx_core::*, cursorx_external::*};
    /// # let job = Context::builder().build()?;
    /// let clicks = Table::from_rows(&job, ["Minute"], [[1], [4], [50]])?;
    /// let visits = clicks.group_when("Minute - Minute[-1] > 30", ["count(1):Clicks"])?;
    /// assert_eq!(visits.to_string(), "Clicks\n2\n1");
    /// # Ok::<(), Error>(())
    /// ```
    fn group_when(self, starts: impl IntoExpr, outputs: impl IntoIterator<Item = impl IntoNamed>) -> Result<Self> {
        let starts = starts.into_expr()?;
        let grouping = Grouping { is_of_runs: true, ..Grouping::new(NONE, outputs)? };
        if grouping.is_holistic() {
            return by_run_number(self, call("cum", [call("if", [starts, lit(1), lit(0)])]), grouping);
        }
        let mut with_condition = grouping;
        with_condition.keys.push(starts.named(Hidden::Run.name()));
        with_grouping_windows(self, with_condition, |flow, mut grouping| {
            let starts_when = grouping.keys.pop().map(|condition| condition.expr);
            flow.attach(Adjacent { grouping, starts_when })
        })
    }

    /// Looks each row up in a `dimension` of any size and in any order. See [`Join`] and [`Strategy`].
    ///
    /// If the dimension's needed fields fit in memory, the rows stream past them. Otherwise the rows are
    /// sorted by key, merged with the dimension, and sorted back into their own order.
    ///
    /// ```
    /// # use {cursorx_core::*, cursorx_external::*};
    /// # let job = Context::builder().build()?;
    /// let products = Table::from_rows(&job, ["Id", "Price"], [[1, 30], [2, 45]])?;
    /// let orders = Table::from_rows(&job, ["Product"], [[2], [3]])?;
    /// let priced = orders.joinx(products.cursor(), Join::on(["Product"], ["Id"])?.fields(["Price"])?, Strategy::default())?;
    /// assert_eq!(priced.to_string(), "Product\tPrice\n2\t45\n3\tnull");
    /// # Ok::<(), Error>(())
    /// ```
    fn joinx(self, dimension: Cursor, join: Join, strategy: Strategy) -> Result<Self> {
        let dimension = dimension.into_plan()?;
        with_windows(self.kept(), join.keys().to_vec(), |flow, keys| {
            let lookup = ExternalLookup::new(&dimension, join.with_keys(keys), strategy)?;
            flow.attach_operator(Arc::new(lookup), vec![dimension])
        })
    }

    /// Reads all the rows before giving any, keeping them in memory or on disk. A channel that ends in it keeps any number of rows.
    ///
    /// ```
    /// # use {cursorx_core::*, cursorx_external::*};
    /// # let job = Context::builder().build()?;
    /// let numbers = Table::from_rows(&job, ["n"], [[3], [1], [3]])?;
    /// let mut checked = numbers.cursor().ordered(["n"])?.spool()?;
    /// assert!(checked.fetch(1).is_err());
    /// # Ok::<(), Error>(())
    /// ```
    fn spool(self) -> Result<Self> {
        self.kept().attach(Spooled)
    }

    /// Rows to columns: one row for each distinct `keys`, and for each of `columns` a field that holds the
    /// group's first `value` among the rows whose `name` is that column's.
    ///
    /// ```
    /// # use {cursorx_core::*, cursorx_external::*};
    /// # let job = Context::builder().build()?;
    /// let sales = Table::from_rows(&job, ["Shop", "Year", "Sum"], [[1, 2023, 40], [1, 2024, 55]])?;
    /// let wide = sales.pivot(["Shop"], "Year", "Sum", [(2023, "Before"), (2024, "After")])?;
    /// assert_eq!(wide.to_string(), "Shop\tBefore\tAfter\n1\t40\t55");
    /// # Ok::<(), Error>(())
    /// ```
    fn pivot(
        self,
        keys: impl IntoIterator<Item = impl IntoNamed>,
        name: impl IntoExpr,
        value: impl IntoExpr,
        columns: impl IntoIterator<Item = (impl Into<Value>, impl Into<String>)>,
    ) -> Result<Self> {
        let (name, value) = (name.into_expr()?, value.into_expr()?);
        let cell = |(wanted, field): (Value, String)| {
            call("if", [name.clone().equals(lit(wanted)), value.clone()]).first().named(field)
        };
        self.groupx(keys, columns.into_iter().map(|(wanted, field)| cell((wanted.into(), field.into()))))
    }

    /// Columns to rows: for each row and each of `columns`, a row of `keys`, the column's label in the field
    /// `name` and its value in the field `value`. It is `pivot@r` in scripts.
    ///
    /// ```
    /// # use {cursorx_core::*, cursorx_external::*};
    /// # let job = Context::builder().build()?;
    /// let wide = Table::from_rows(&job, ["Shop", "Before", "After"], [[1, 40, 55]])?;
    /// let sales = wide.unpivot(["Shop"], "Year", "Sum", [("Before", 2023), ("After", 2024)])?;
    /// assert_eq!(sales.to_string(), "Shop\tYear\tSum\n1\t2023\t40\n1\t2024\t55");
    /// # Ok::<(), Error>(())
    /// ```
    fn unpivot(
        self,
        keys: impl IntoIterator<Item = impl IntoNamed>,
        name: &str,
        value: &str,
        columns: impl IntoIterator<Item = (impl IntoExpr, impl Into<Value>)>,
    ) -> Result<Self> {
        let (mut values, mut labels) = (Vec::new(), Vec::new());
        for (column, label) in columns {
            values.push(column.into_expr()?);
            labels.push(lit(label.into()));
        }
        let (position, member) = (Expr::parse("#")?, Expr::parse("~")?);
        let label = Expr { kind: ExprKind::Index(Box::new(list(labels)), Box::new(position)), span: None };
        let mut fields = named(keys)?;
        fields.extend([label.named(name), member.named(value)]);
        self.news(list(values), fields)
    }
}

impl<F: Flow> ExternalVerbs for F {}

/// Groups by a number that rises from run to run, and then by the keys, which are the same throughout a run.
fn by_run_number<F: Flow>(flow: F, number: Expr, grouping: Grouping) -> Result<F> {
    let run = Hidden::Run.name();
    let keys = std::iter::once(col(&run).named(&run)).chain(grouping.keys).collect();
    group_by_key(flow.derive([number.named(&run)])?, Grouping { keys, ..grouping }, false)?.without([run])
}

fn group_by_key<F: Flow>(flow: F, grouping: Grouping, any_order: bool) -> Result<F> {
    with_grouping_windows(flow.kept(), grouping, |flow, grouping| flow.attach(Groupx { grouping, any_order }))
}

fn list(members: Vec<Expr>) -> Expr {
    Expr {
        kind: ExprKind::List(Args(vec![members.into_iter().map(|member| vec![Some(member)]).collect()])),
        span: None,
    }
}
