//! Verbs on several inputs.

use cursorx::prelude::*;

use crate::inputs::Bench;

pub fn merges(bench: &mut Bench<'_>) {
    bench.time_rows("conjx", |inputs| conjx([inputs.orders()?, inputs.orders()?]));
    for kind in [MergeKind::All, MergeKind::Union, MergeKind::Intersection, MergeKind::Difference] {
        bench.time_rows(&format!("merge {kind:?}"), |inputs| {
            merge_as(kind, [inputs.orders()?, inputs.orders()?.select("id % 3 == 0")?], ["id"])
        });
    }
}

pub fn joins(bench: &mut Bench<'_>) {
    for kind in [JoinKind::Inner, JoinKind::Left, JoinKind::Full] {
        bench.time_rows(&format!("joinx {kind:?}"), |inputs| {
            let sides =
                [JoinInput::new(inputs.orders()?, "o", ["id \\ 3"])?, JoinInput::new(inputs.clients()?, "c", ["id"])?];
            joinx(kind, sides)?.project(["o.amount", "c.name"])
        });
    }
    let regions = |inputs: &crate::inputs::Inputs| {
        inputs.clients()?.limit(100_000)?.project(["id", "region"])?.collect()?.with_keys(["id"])
    };
    bench.time("switch", |inputs| {
        inputs.orders()?.switch("client", &regions(inputs)?)?.groups(["client.region"], ["sum(amount)"])
    });
    bench.time_rows("join", |inputs| {
        inputs
            .orders()?
            .join(&regions(inputs)?, Join::on(["client", "client % 9"], ["id", "region"])?.misses(Misses::Drop))
    });
    for (strategy, key) in [
        (Strategy::KeepOrder, "client"),
        (Strategy::AnyOrder, "client"),
        (Strategy::FewRows, "client"),
        (Strategy::BothOrdered, "id"),
    ] {
        bench.time_rows(&format!("foreign joinx {strategy:?}"), |inputs| {
            inputs.orders()?.joinx(inputs.clients()?, Join::on([key], ["id"])?.fields(["name"])?, strategy)
        });
    }
}
