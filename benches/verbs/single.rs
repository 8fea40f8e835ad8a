//! Verbs on one cursor.

use cursorx::prelude::*;

use crate::inputs::Bench;

pub fn streaming(bench: &mut Bench<'_>) {
    bench.time("count", |inputs| inputs.orders()?.count());
    bench.time_rows("select", |inputs| inputs.orders()?.select("amount > 900 && like(url, \"*7*\")"));
    bench.time_rows("project", |inputs| inputs.orders()?.project(["id", "amount * 1.2:gross", "upper(shop):shop"]));
    bench.time_rows("derive", |inputs| inputs.orders()?.derive(["month(day):month"]));
    bench.time_rows("run", |inputs| inputs.orders()?.run(["amount = round(amount)"]));
    bench.time_rows("news", |inputs| inputs.orders()?.news("shop.split(\" \")", ["id", "~:word"]));
    bench.time_rows("along", |inputs| {
        inputs.orders()?.project(["#:n", "amount - amount[-1]:rise", "cum(amount; day):sum"])
    });
    bench.time_rows("group", |inputs| inputs.orders()?.group(["day"], ["sum(amount)", "count(1)"]));
    bench.time("fetch 100 at a time", |inputs| {
        let mut orders = inputs.orders()?;
        while orders.fetch(100)?.is_some() {}
        Ok(())
    });
}

pub fn sorting_and_grouping(bench: &mut Bench<'_>) {
    bench.time_rows("sortx by numbers", |inputs| inputs.orders()?.sortx(["client", "-amount"]));
    bench.time_rows("sortx by text", |inputs| inputs.orders()?.sortx(["url"]));
    bench.time_rows("sortx of ordered rows", |inputs| inputs.orders()?.sortx(["id"]));
    bench.time_rows("sortx and limit", |inputs| inputs.orders()?.sortx(["-amount"])?.limit(10));
    bench.time("groups", |inputs| inputs.orders()?.groups(["shop"], ["sum(amount)", "avg(amount)", "max(day)"]));
    bench.time("total", |inputs| inputs.orders()?.total(["sum(amount)", "min(url)"]));
    bench.time("id", |inputs| inputs.orders()?.id("day"));
    bench.time_rows("groupx by numbers", |inputs| inputs.orders()?.groupx(["client", "day"], ["sum(amount)"]));
    bench.time_rows("groupx by text", |inputs| inputs.orders()?.groupx_unordered(["url"], ["count(1)"]));
    for aggregate in ["icount(url)", "median(amount)", "last(url)", "maxp(amount)", "top(2,amount)"] {
        bench.time_rows(&format!("groupx {aggregate}"), |inputs| inputs.orders()?.groupx(["client"], [aggregate]));
    }
}

pub fn channels(bench: &mut Bench<'_>) {
    for count in [1, 4, 32] {
        bench.time(&format!("{count} channels"), |inputs| {
            let mut orders = inputs.orders()?;
            let branch =
                |nth: i64| orders.channel()?.select(col("amount").gt(30 * nth))?.groups(["shop"], ["sum(amount)"]);
            let results = (0..count).map(branch).collect::<cursorx::Result<Vec<_>>>()?;
            orders.count()?;
            results.into_iter().try_for_each(|pending| pending.result().map(drop))
        });
    }
}
