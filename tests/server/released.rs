//! What earlier releases stored and answered still holds. `tests/data/README.md` has the files.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::harness::Holdgate;

const RELEASES: [&str; 1] = ["0.1.0"];
const CONFIG: &str = r#"
providers.main.base_url = "http://127.0.0.1:1/v1"
prices.mock-large = { input = 1, output = 1 }
routes.main.model = "main/mock-large"
"#;

fn file(release: &str, name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(release).join(name)
}

/// Fields may be added, and sentences reworded.
fn assert_still_holds(now: &Value, then: &Value, place: &str) {
    match then {
        Value::Object(fields) => {
            for (name, then) in fields {
                let now = now.get(name).unwrap_or_else(|| panic!("{place}/{name} is gone"));
                assert_still_holds(now, then, &format!("{place}/{name}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(now.as_array().map(Vec::len), Some(items.len()), "{place}");
            for (nth, then) in items.iter().enumerate() {
                assert_still_holds(&now[nth], then, &format!("{place}/{nth}"));
            }
        }
        Value::String(text) if text.contains(' ') => assert!(now.is_string(), "{place}"),
        // Platforms may round a logarithm's last bit differently.
        Value::Number(number) if number.is_f64() => {
            let difference = now.as_f64().zip(number.as_f64()).map(|(now, then)| now - then);
            assert!(difference.is_some_and(|it| it.abs() < 1e-9), "{place}: {now}, not {then}");
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

#[tokio::test]
async fn each_release_s_ledger_gives_its_answers_and_its_records_verify() {
    for release in RELEASES {
        let mut holdgate = Holdgate::new(CONFIG, &[]);
        for name in ["log.jsonl", "experiment-record.json", "scorecard-record.json"] {
            holdgate.write(name, fs::read(file(release, name)).unwrap());
        }
        for line in
            ["import log.jsonl", "verify experiment-record.json", "verify scorecard-record.json"]
        {
            let done = holdgate.run(line).await;
            assert!(done.status.success(), "{release}, {line}: {done:?}");
        }
        holdgate.launch().await;
        let answers: Value =
            fs::read_to_string(file(release, "answers.json")).unwrap().parse().unwrap();
        for (path, then) in answers.as_object().unwrap() {
            assert_still_holds(&holdgate.get(path).await, then, path);
        }
    }
}
