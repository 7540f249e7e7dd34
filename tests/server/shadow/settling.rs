//! Differences that a second answer or a judge settles.

use std::collections::HashSet;
use std::sync::Mutex;

use holdgate_loadtest::{Received, Reply};
use serde_json::json;

use super::{TEXT_KEY, differing, number_in, open_plan, plan, question, saying};
use crate::stage::{CHAT, Stage, assert_has, healthy, usage, with};

const JUDGE: &str = r#"
prices.grader = { input = 1, output = 1 }
judges.grader = { model = "main/grader", rubric = "Is it a colour?", spend_limit = { usd = 5, period = "1d" } }
"#;

fn judged_by(grade: fn(&Received) -> Reply) -> impl Fn(&Received) -> Reply {
    move |request| {
        if request.json()["model"] == "grader" { grade(request) } else { healthy(request) }
    }
}

fn fails_marigolds(request: &Received) -> Reply {
    let verdict = if request.text().contains("Marigold") { "fail" } else { "pass" };
    saying(&json!({"reason": "r", "verdict": verdict}).to_string())
}

#[tokio::test]
async fn control_is_asked_again_once_for_all_candidates_and_only_where_they_differ() {
    let asked = Mutex::new(HashSet::new());
    let control = move |request: &Received| {
        let is_first = asked.lock().unwrap().insert(number_in(request));
        saying(if is_first {
            "Teal."
        } else {
            ["Marigold.", "Teal.", "Puce."][number_in(request) as usize]
        })
    };
    let stage = Stage::start_both("", control, differing(|number| number < 3)).await;
    let candidates = json!({"candidate": "other/small", "twin": "other/large"});
    stage.begin(open_plan(json!({"candidate": null, "candidates": candidates}))).await;
    stage.riddles(0..5).await;
    let verdict = stage.verdict_on(5).await;
    let wanted = json!({"same": 2, "better": 1, "worse": 2, "unrepeated": 1, "cost_usd": "0.0008"});
    assert_has(&verdict["arms"]["candidate"], wanted);
    assert_eq!((stage.main.received().len(), &verdict["test_cost_usd"]), (8, &json!("0.0136")));
    assert!(!stage.path("holdgate-data/pairs").exists());
}

#[tokio::test]
async fn a_judge_grades_each_reply_blind_with_the_tools_and_people_check_a_sample() {
    let other = |_: &Received| {
        let call = json!({"function": {"name": "paint", "arguments": "{\"shade\": \"Marigold\"}"}});
        Reply::json(
            200,
            json!({"choices": [{"message": {"tool_calls": [call]}}], "usage": usage()}),
        )
    };
    let stage =
        Stage::start_both(&[TEXT_KEY, JUDGE].concat(), judged_by(fails_marigolds), other).await;
    stage
        .begin(open_plan(json!({"differences": "judge", "judge": "grader", "audit_rate": 0.5})))
        .await;
    let tools = json!({"tools": [{"type": "function", "function": {"name": "paint", "description": "Paints a wall"}}]});
    for number in 0..12 {
        let job = format!("job-{number}");
        stage.call(CHAT, &crate::stage::task(&job), &with(question(number), tools.clone())).await;
    }
    let audit = holdgate_holdout::Assigner::new("copy/audit", 7, 0.5, 1);
    let drawn: Vec<_> =
        (0..12).map(|it| format!("job-{it}")).filter(|it| audit.arm(it.as_bytes()) == 1).collect();
    let verdict = stage.verdict_on(12).await;
    assert_has(
        &verdict["arms"]["candidate"],
        json!({"waiting": drawn.len(), "worse": 12 - drawn.len(), "ungraded": 0}),
    );
    assert_eq!(verdict["test_cost_usd"], "0.02832");
    let pairs = stage.waiting_pairs().await;
    assert_eq!(json!(pairs.iter().map(|it| &it["task"]).collect::<Vec<_>>()), json!(drawn));
    let called = json!([{"name": "paint", "arguments": {"shade": "Marigold"}}]);
    assert!(
        pairs
            .iter()
            .all(|it| (it["a"]["tool_calls"] == called) != (it["b"]["tool_calls"] == called))
    );
    let gradings: Vec<_> =
        stage.main.received().into_iter().filter(|it| it.json()["model"] == "grader").collect();
    assert_eq!(gradings.len(), 24);
    for text in gradings.iter().map(Received::text) {
        assert!(
            text.contains("Paints a wall") && text.contains("Marigold") != text.contains("Teal"),
            "{text}"
        );
    }
    assert_eq!(stage.verified().await["final"], false);
}

#[tokio::test]
async fn a_grade_that_is_empty_cut_off_or_unparsable_is_never_a_tie() {
    let grade = |request: &Received| match request.text() {
        text if text.contains("Riddle 1") => saying(""),
        text if text.contains("Riddle 2") => saying("Both seem fine to me."),
        _ => Reply::json(
            200,
            json!({"choices": [{"message": {"content": "pass"}, "finish_reason": "length"}], "usage": usage()}),
        ),
    };
    let stage = Stage::start_both(JUDGE, judged_by(grade), differing(|_| true)).await;
    stage
        .begin(plan(json!({"differences": "judge", "judge": "grader", "trust_judge": true})))
        .await;
    stage.riddles(0..40).await;
    let verdict = stage.verdict_on(40).await;
    assert_has(&verdict, json!({"verdict": "insufficient_evidence", "label": "estimate"}));
    assert_has(&verdict["arms"]["candidate"]["quality"], json!({"lower": -1.0, "upper": 1.0}));
    crate::harness::assert_says(&verdict["summary"], "no usable grade in 40 of the 40 pairs");
}

#[tokio::test]
async fn a_judge_whose_provider_has_no_json_schemas_is_asked_without_one() {
    let grade = |request: &Received| match request.json()["response_format"].is_null() {
        true => fails_marigolds(request),
        false => Reply::json(
            400,
            json!({"error": {"message": "This response_format type is unavailable now"}}),
        ),
    };
    for (preset, calls) in [("", 5), ("providers.main.preset = \"deepseek\"", 3)] {
        let stage =
            Stage::start_both(&[JUDGE, preset].concat(), judged_by(grade), differing(|_| true))
                .await;
        stage
            .begin(open_plan(
                json!({"differences": "judge", "judge": "grader", "trust_judge": true}),
            ))
            .await;
        stage.riddles(0..1).await;
        assert_has(
            &stage.verdict_on(1).await["arms"]["candidate"],
            json!({"worse": 1, "ungraded": 0}),
        );
        assert_eq!(stage.main.received().len(), calls);
    }
}
