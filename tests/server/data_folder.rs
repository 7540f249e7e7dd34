//! What `serve` makes of the folder that it is given, and of the machine's time zone.

use std::fs;

use jiff::Timestamp;

use crate::harness::text;
use crate::scene::Scene;

async fn assert_serve_fails(scene: &Scene, complaint: &str) {
    let output = scene.run("serve --listen 127.0.0.1:0 --admin 127.0.0.1:0").await;
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    assert!(text(&output.stderr).contains(complaint), "{output:?}");
}

#[tokio::test]
async fn a_folder_that_cannot_be_used_is_explained_and_loses_nothing() {
    let mut scene = Scene::start("").await;
    scene.chat("support", "kept").await;
    assert_serve_fails(&scene, "locked by another holdgate").await;
    scene.terminate().await;

    let log = "log/00000000000000000000.log";
    let mut damaged = fs::read(scene.path("holdgate-data").join(log)).unwrap();
    damaged[20] ^= 1;
    for (name, contents, complaint) in [
        ("FORMAT", b"holdgate ledger format 3".to_vec(), "from a newer holdgate"),
        ("FORMAT", b"another program's".to_vec(), "not holdgate's"),
        (log, damaged, "damaged at byte 0"),
    ] {
        let path = scene.path("holdgate-data").join(name);
        let whole = fs::read(&path).unwrap();
        fs::write(&path, &contents).unwrap();
        assert_serve_fails(&scene, complaint).await;
        assert_eq!(fs::read(&path).unwrap(), contents);
        fs::write(&path, whole).unwrap();
    }
    scene.launch().await;
    let spend = scene.get("/api/spend").await;
    assert!(spend["calls"] == 1 && spend["incomplete"] == false, "{spend}");
}

#[tokio::test]
async fn a_log_that_was_cut_is_refused_until_a_flag_accepts_the_gap() {
    let mut scene = Scene::start("").await;
    scene.work(0..40).await;
    let calls = scene.get("/api/spend").await["calls"].as_u64().unwrap();
    scene.terminate().await;
    let log = scene.path("holdgate-data/log/00000000000000000000.log");
    let whole = fs::read(&log).unwrap();
    fs::write(&log, &whole[..whole.len() / 2]).unwrap();
    assert_serve_fails(&scene, "--accept-lost-log").await;
    assert!(text(&scene.run("check").await.stderr).contains("bytes or more are missing"));

    // The port is taken, so this records the gap and then stops.
    let taken = scene.mock.base_url().replace("http://", "").replace("/v1", "");
    let accepted = scene.run(&format!("serve --accept-lost-log --listen {taken}")).await;
    assert!(text(&accepted.stderr).contains("which is now a gap"), "{accepted:?}");
    scene.launch().await;
    let spend = scene.get("/api/spend").await;
    assert!(spend["calls"].as_u64() < Some(calls) && spend["incomplete"] == true, "{spend}");
}

#[tokio::test]
async fn days_are_in_utc_whatever_the_machine_s_zone() {
    // At any moment, the date in one of these differs from UTC's.
    for zone in ["EAST-14", "WEST+12"] {
        let scene = Scene::start_with("", &[("TZ", zone)]).await;
        let before = Timestamp::now();
        scene.chat("support", "job").await;
        let spend = scene.get("/api/spend?by=day").await;
        let day = spend["groups"][0]["key"].as_str().unwrap();
        let is_on_that_day = |at: Timestamp| at.to_string().starts_with(day);
        assert!(is_on_that_day(before) || is_on_that_day(Timestamp::now()), "{zone}: {spend}");
        let since = scene.get(&format!("/api/spend?since={day}")).await;
        assert_eq!([&since["since"], &since["zone"]], [&format!("{day}T00:00:00Z"), "UTC"]);
        assert_eq!(since["calls"], 1);
        let printed = scene.run(&format!("spend --until {day} --json --admin ADMIN")).await.stdout;
        assert_eq!(serde_json::from_slice::<serde_json::Value>(&printed).unwrap()["calls"], 0);
    }
}
