//! Spans that lie within one another count as often as the provider was called.

use serde_json::{Value, json};

use super::{chat, export, span};
use crate::scene::Scene;
use crate::stage::{assert_has, with};

/// A span's id, its parent's, and its attributes.
type Nested = (u64, u64, Value);

fn spans(trace: u64, task: &str, tree: &[Nested]) -> Vec<Value> {
    let build = |(id, parent, attributes): &Nested| {
        let attributes = with(attributes.clone(), json!({"holdgate.task": task}));
        with(span(trace, *id, attributes), json!({"parentSpanId": format!("{parent:016x}")}))
    };
    tree.iter().map(build).collect()
}

fn orders<T: Clone>(items: &[T]) -> Vec<Vec<T>> {
    let starting_with = |first: usize| {
        let rest = [&items[..first], &items[first + 1..]].concat();
        orders(&rest).into_iter().map(move |rest| [vec![items[first].clone()], rest].concat())
    };
    if items.is_empty() { vec![vec![]] } else { (0..items.len()).flat_map(starting_with).collect() }
}

/// Each tree, the number of its calls, and their cost.
fn trees() -> Vec<(&'static str, Vec<Nested>, usize, &'static str)> {
    let call = || chat(json!({}));
    let named = |id: &str| chat(json!({"gen_ai.response.id": id}));
    let bare = |more| {
        with(json!({"gen_ai.operation.name": "chat", "gen_ai.request.model": "mock/large"}), more)
    };
    let counts = |input: u64, output: u64| json!({"gen_ai.usage.input_tokens": input, "gen_ai.usage.output_tokens": output});
    let call_llm = with(counts(1000, 100), json!({"gen_ai.request.model": "mock/large"}));
    let embeddings =
        json!({"gen_ai.operation.name": "embeddings", "gen_ai.request.model": "mock/large"});
    let embedded = with(embeddings.clone(), json!({"gen_ai.usage.input_tokens": 500}));
    let tool = json!({"gen_ai.operation.name": "execute_tool"});
    let refused = bare(json!({"http.response.status_code": 429}));
    let pair = |outer, inner| vec![(1, 9, outer), (2, 1, inner)];
    let line = |outer, middle, inner| vec![(1, 9, outer), (2, 1, middle), (3, 2, inner)];
    let fork = |outer, first, second| vec![(1, 9, outer), (2, 1, first), (3, 1, second)];
    vec![
        ("three libraries", line(call_llm, call(), call()), 1, "0.0016"),
        ("a span between", line(call(), json!({}), call()), 1, "0.0016"),
        ("one reply id", line(named("ID"), call(), named("ID")), 1, "0.0016"),
        ("an invented reply id", pair(named("ID-made-up"), named("ID")), 1, "0.0016"),
        ("only the outer knows the cache", pair(call(), bare(counts(1000, 100))), 1, "0.0016"),
        ("only the outer has usage", pair(call(), bare(json!({}))), 1, "0.0016"),
        ("a stated cost", pair(chat(json!({"holdgate.cost_usd": "0.5"})), call()), 1, "0.5"),
        ("embeddings in chunks", fork(embeddings, embedded.clone(), embedded), 2, "0.002"),
        ("a sum", fork(bare(counts(2000, 200)), call(), call()), 2, "0.0032"),
        ("a retry after a refusal", fork(call(), refused, call()), 2, "0.0016"),
        ("equal calls side by side", fork(json!({}), call(), call()), 2, "0.0032"),
        ("a tool's own call", line(call(), tool, call()), 2, "0.0032"),
        ("another call during a stream", pair(call(), bare(counts(50, 5))), 2, "0.00174"),
        ("a cycle", vec![(1, 2, call()), (2, 1, call())], 1, "0.0016"),
    ]
}

/// Gives each trace reply ids of its own.
fn unique(trace: u64, spans: Vec<Value>) -> Vec<Value> {
    serde_json::from_str(&json!(spans).to_string().replace("\"ID", &format!("\"r{trace}"))).unwrap()
}

async fn assert_job(scene: &Scene, task: &str, calls: usize, cost: &str, case: &str) {
    let job = scene.get(&format!("/api/jobs/{task}")).await;
    let seen = (job["calls"].as_array().unwrap().len(), job["cost_usd"].as_str());
    assert_eq!(seen, (calls, Some(cost)), "{case}");
}

#[tokio::test]
async fn in_any_order_and_any_exports_and_when_those_are_retried() {
    let (scene, mut trace, mut all_calls) = (Scene::start("").await, 0, 0);
    for (case, tree, calls, cost) in trees() {
        for order in orders(&tree) {
            for per_export in [1, 3] {
                (trace, all_calls) = (trace + 1, all_calls + calls);
                let task = format!("job-{trace}");
                let spans = unique(trace, spans(trace, &task, &order));
                let ids: Vec<_> = order.iter().map(|it| it.0).collect();
                for _ in 0..2 {
                    for batch in spans.chunks(per_export) {
                        assert_eq!(
                            scene.call("/traces", &[], &export(batch)).await.json(),
                            json!({})
                        );
                    }
                    let case = format!("{case}: {ids:?}, {per_export} in each export");
                    assert_job(&scene, &task, calls, cost, &case).await;
                }
            }
        }
    }
    let totals = json!({"calls": all_calls, "jobs": trace, "unpriced_calls": 0});
    assert_has(&scene.get("/api/spend").await, totals);
}

#[tokio::test]
async fn when_their_exports_race() {
    let scene = Scene::start("").await;
    let tree = [(1, 9, chat(json!({}))), (2, 1, chat(json!({}))), (3, 2, chat(json!({})))];
    let spans = (1..=30).flat_map(|trace| spans(trace, &format!("job-{trace}"), &tree));
    let exports: Vec<_> = spans.map(|it| export(&[it])).collect();
    futures_util::future::join_all(exports.iter().map(|it| scene.call("/traces", &[], it))).await;
    assert_has(&scene.get("/api/spend").await, json!({"calls": 30, "cost_usd": "0.048"}));
}

#[tokio::test]
async fn in_a_collectors_file_that_is_imported_as_it_grows() {
    let scene = Scene::start("").await;
    for is_reversed in [false, true] {
        let first_trace = if is_reversed { 101 } else { 1 };
        let traces = || (first_trace..).zip(trees());
        let mut file = String::new();
        for nth in 0..3 {
            for (trace, (_, mut tree, ..)) in traces() {
                is_reversed.then(|| tree.reverse());
                let spans = unique(trace, spans(trace, &format!("job-{trace}"), &tree));
                file.extend(
                    spans.get(nth).map(|it| format!("{}\n", export(std::slice::from_ref(it)))),
                );
            }
            scene.write("traces.json", format!("{file}{{\"resourceSpans\":[{{\"reso"));
            scene.run_json("import traces.json --admin ADMIN").await;
        }
        for (trace, (case, _, calls, cost)) in traces() {
            assert_job(&scene, &format!("job-{trace}"), calls, cost, case).await;
        }
    }
}

#[tokio::test]
async fn around_a_call_that_the_gateway_recorded() {
    let scene = Scene::start("").await;
    for (trace, named) in [(1, 1), (2, 2)] {
        let reply = scene.chat("support", "proxied").await.json();
        let attributes = |id| match id == named {
            true => chat(json!({"gen_ai.response.id": reply["id"]})),
            false => chat(json!({})),
        };
        for span in spans(trace, "traced", &[(2, 1, attributes(2)), (1, 9, attributes(1))]) {
            scene.call("/traces", &[], &export(&[span])).await;
        }
        assert_has(&scene.get("/api/spend").await, json!({"calls": trace, "jobs": 1}));
    }
}
