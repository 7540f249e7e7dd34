//! `holdgate export --log` and its import. `tests/external/` does the same with PostgreSQL.

use std::fs;

use serde_json::json;

use crate::harness::{Holdgate, text};
use crate::scene::{PLAN, Scene};

const FIGURES: [&str; 6] = [
    "/api/spend?by=model",
    "/api/jobs/job-7",
    "/api/experiments",
    "/api/experiments/trial/verdict",
    "/api/experiments/trial/record",
    "/api/routes",
];

async fn export(holdgate: &Holdgate, line: &str) -> Vec<u8> {
    let exported = holdgate.run(line).await;
    assert!(exported.status.success(), "{}", text(&exported.stderr));
    exported.stdout
}

#[tokio::test]
async fn an_export_taken_while_serving_restores_every_figure_and_verdict() {
    let scene = Scene::start(PLAN).await;
    scene.work(0..300).await;
    scene.ripe_verdict().await;
    scene.force_promotion("trial").await;
    scene.roll_back(json!({})).await;
    let mut copy = Holdgate::new(&scene.config(PLAN), &[]);
    copy.write("log.jsonl", export(&scene, "export --log --admin ADMIN").await);
    assert!(copy.run_json("import log.jsonl").await["events"].as_u64().unwrap() > 600);
    copy.launch().await;
    assert_eq!(copy.get("/api/experiments/trial/verdict").await["final"], true);
    for path in FIGURES {
        assert_eq!(copy.get(path).await, scene.get(path).await, "{path}");
    }
}

#[tokio::test]
async fn a_stopped_server_s_log_goes_only_whole_and_only_into_an_empty_ledger() {
    let mut scene = Scene::start("").await;
    scene.work(0..5).await;
    let spend = scene.get("/api/spend").await;
    scene.holdgate.terminate().await;
    // Nothing listens on port 0, so no command reaches a server.
    let config = scene.config("[server]\nadmin = '127.0.0.1:0'");
    scene.write_config(&config);
    let (log, mut copy) = (export(&scene, "export --log").await, Holdgate::new(&config, &[]));
    let utf16 = ["\u{feff}", &text(&log).replace('\n', "\r\n")].concat();
    copy.write("saved.txt", utf16.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    copy.write("cut.jsonl", &log[..log.len() - 78]);
    for (line, status, expected) in [
        ("export --log", 1, "holds no ledger"),
        ("import cut.jsonl", 2, "nothing was imported"),
        ("import saved.txt cut.jsonl", 2, "imported alone"),
        ("import saved.txt --admin 127.0.0.1:0", 2, "not `--admin`"),
        ("import saved.txt", 0, ""),
        ("import saved.txt", 1, "holds a ledger already"),
    ] {
        let done = copy.run(line).await;
        assert_eq!(done.status.code(), Some(status), "{line}: {done:?}");
        assert!(text(&done.stderr).contains(expected), "{line}: {done:?}");
    }
    assert!(fs::metadata(copy.path("holdgate-data/log.new")).is_err());
    copy.launch().await;
    assert_eq!(copy.get("/api/spend").await, spend);
}

#[tokio::test]
async fn a_server_without_replicas_says_so() {
    let scene = Scene::start("").await;
    let applied = scene.run("apply --admin ADMIN").await;
    assert!(!applied.status.success() && text(&applied.stderr).contains("SIGHUP"), "{applied:?}");
    assert_eq!(scene.ask("/api/replicas", None).await.status, 404);
}
