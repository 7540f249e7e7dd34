//! The command line: a newcomer's first steps, exit statuses, and starts that must fail.

use std::fs;

use serde_json::Value;

use crate::harness::{Holdgate, text};
use crate::scene::{PLAN, Scene};

#[tokio::test]
async fn the_demo_shows_each_verdict_and_leaves_nothing_behind() {
    let scratch = tempfile::tempdir().unwrap();
    let holdgate = Holdgate::new("", &[("TMPDIR", scratch.path().to_str().unwrap())]);
    let demo = holdgate.run("demo --exit").await;
    assert!(demo.status.success(), "{demo:?}");
    let mut shown = text(&demo.stdout);
    for expected in [
        "tagging-brisk: adopt (final; adopted; synthetic)",
        "support-small: adopt (final; adopted; synthetic)",
        ": reject_quality (final; ended; synthetic)",
        ": reject_cost (final; ended; synthetic)",
        ": insufficient_evidence (so far; running; synthetic)",
        "Adopt `small`",
        "summaries-glib: reject_quality",
        "judge's bias",
        "(promoted)",
        "Rolled back",
    ] {
        shown =
            shown.split_off(shown.find(expected).unwrap_or_else(|| panic!("{expected}: {shown}")));
    }
    for decision in ["SCALE", "ASSIST", "STOP", "INCOMPLETE"] {
        assert!(shown.contains(decision), "{decision}: {shown}");
    }
    for advice in ["Try a cheaper model", "Cache long prompts"] {
        assert!(shown.contains(advice), "{advice}: {shown}");
    }
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
    assert_eq!(fs::read_dir(holdgate.path("")).unwrap().count(), 1);
}

#[tokio::test]
async fn the_starter_file_is_valid_also_with_its_examples_uncommented() {
    let holdgate = Holdgate::new("# mine", &[]);
    assert_eq!(holdgate.run("init").await.status.code(), Some(1));
    assert_eq!(fs::read_to_string(holdgate.path("holdgate.toml")).unwrap(), "# mine");
    assert!(holdgate.run("init --config new.toml").await.status.success());
    let starter = fs::read_to_string(holdgate.path("new.toml")).unwrap();
    let is_example =
        |line: &&str| line.starts_with('[') || line.contains(" = ") && !line.contains("_env");
    let lines =
        starter.lines().map(|line| line.strip_prefix("# ").filter(is_example).unwrap_or(line));
    holdgate.write_config(&lines.collect::<Vec<_>>().join("\n"));
    for (line, expected) in
        [("check --config new.toml", "https://api.openai.com/v1"), ("check", "try-mini")]
    {
        let checked = holdgate.run(line).await;
        assert!(
            text(&checked.stdout).contains(expected)
                && text(&checked.stderr).lines().all(|it| it.contains("the price catalog")),
            "{checked:?}"
        );
    }
    assert!(!holdgate.path("holdgate-data").exists());
}

#[tokio::test]
async fn commands_give_the_api_s_json_and_a_fitting_exit_status() {
    let scene = Scene::start(PLAN).await;
    scene.work(0..10).await;
    let spend = scene.run("spend --by agent --since 2020-01-01 --json --admin ADMIN").await;
    let printed: Value = serde_json::from_slice(&spend.stdout).unwrap();
    assert_eq!(printed, scene.get("/api/spend?by=agent&since=2020-01-01").await);
    for (line, status, expected) in [
        ("health", 0, "ready"),
        ("experiments", 0, "insufficient_evidence"),
        ("verdict trial", 0, "Not enough evidence"),
        ("verdict trial --require adopt", 3, "not `adopt`"),
        ("verdict nothing", 1, "no experiment `nothing`"),
        ("promote trial", 1, "only an adopted candidate"),
        ("promote trial --force", 2, "--reason"),
        ("promote trial --force --reason hurry", 0, "by force"),
        ("routes", 0, "mock/small"),
        ("routes support", 0, "promotion"),
        ("rollback support --to 9", 2, "revisions 1 to 3"),
        ("rollback support", 0, "goes to `mock/large`"),
        ("rollback support", 0, "Nothing to undo"),
        ("stop trial", 1, "nothing to stop"),
        ("spend --since 1.2.2026", 2, "is no time"),
        ("plan --rate 0.8 --margin 0.05 --per-day 500", 0, "1,623 units (3.2 days)"),
        ("plan --rate 80 --margin 0.05", 2, "`rate`"),
    ] {
        let output = scene.run(&format!("{line} --admin ADMIN")).await;
        assert_eq!(output.status.code(), Some(status), "{line}: {output:?}");
        assert!(
            (text(&output.stdout) + &text(&output.stderr)).contains(expected),
            "{line}: {output:?}"
        );
    }
}

#[tokio::test]
async fn a_start_that_cannot_succeed_says_what_to_do_and_starts_no_experiment() {
    let mut scene = Scene::start("").await;
    scene.write_config(&scene.config(PLAN));
    let busy = scene.admin.replace("http://", "");
    for (flags, expected) in [
        ("--listen 127.0.0.1:0".to_owned(), "locked by another holdgate"),
        (format!("--listen {busy} --data-dir other"), "the port is in use"),
        ("--listen 127.0.0.1:0 --data-dir .".to_owned(), "not holdgate's"),
    ] {
        let output = scene.run(&format!("serve --admin 127.0.0.1:0 {flags}")).await;
        assert_eq!(output.status.code(), Some(1));
        assert!(text(&output.stderr).contains(expected), "{output:?}");
    }
    scene.terminate().await;
    let unreachable = scene.run("spend --admin ADMIN").await;
    assert!(text(&unreachable.stderr).contains("start `holdgate serve`"), "{unreachable:?}");
    scene.write_config(&scene.config("[server]\ndata_dir = \"other\""));
    scene.launch().await;
    assert_eq!(scene.get("/api/experiments").await, serde_json::json!([]));
}
