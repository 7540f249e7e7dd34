//! A person's label on one job, and what the job's page says of it.

use holdgate_loadtest::Answer;
use http::Method;
use serde_json::{Value, json};

use crate::harness::assert_says;
use crate::scene::{PLAN, Scene};
use crate::stage::{assert_has, assert_refused};

async fn give(scene: &Scene, id: &str, label: Value) -> Answer {
    scene.ask_by(Method::PUT, &format!("/api/labels/{id}"), Some(&label)).await
}

async fn withdraw(scene: &Scene, id: &str) -> Answer {
    scene.ask_by(Method::DELETE, &format!("/api/labels/{id}?task=job"), None).await
}

#[tokio::test]
async fn a_label_is_safe_to_send_twice_never_overwrites_unseen_and_can_be_withdrawn() {
    let mut scene = Scene::start("").await;
    scene.plan(json!({"outcome_source": "judge", "audit_rate": 1, "outcome_window": "1h"})).await;
    scene.chat("support", "job").await;
    scene.report(json!({"task": "job", "success": true, "source": "judge"})).await;
    let label = |success: bool| json!({"task": "job", "success": success});
    let (ana, bo) =
        tokio::join!(give(&scene, "ana", label(true)), give(&scene, "bo", label(false)));
    let (first, success, loser) =
        if ana.status == 200 { ("ana", true, bo) } else { ("bo", false, ana) };
    assert_refused(&loser, 409, "wrong_state");
    assert_eq!(give(&scene, first, label(success)).await.json()["outcome_version"], 1);
    assert_eq!(give(&scene, first, label(!success)).await.status, 409);

    scene.crash_and_restart().await;
    assert_eq!(withdraw(&scene, "another").await.status, 409);
    for _ in 0..2 {
        assert_has(
            &withdraw(&scene, first).await.json(),
            json!({"label": null, "outcome_version": 2}),
        );
    }
    assert_eq!(
        give(&scene, first, label(success)).await.status,
        409,
        "a late copy stays withdrawn"
    );
    assert_eq!(scene.get("/api/audits/next").await["tasks"][0]["task"], "job");

    scene.post("/api/outcomes", label(true)).await;
    let posted = scene.get("/api/jobs/job").await["label_id"].take();
    assert_eq!(withdraw(&scene, posted.as_str().unwrap()).await.status, 200);
    for (body, status) in [
        (json!({"task": "none", "success": true}), 404),
        (json!({"task": "job"}), 422),
        (json!({"task": "job", "success": true, "source": "judge"}), 422),
        (json!({"task": "job", "success": true, "if_verison": 4}), 422),
    ] {
        assert_eq!(give(&scene, "new", body.clone()).await.status, status, "{body}");
    }
}

#[tokio::test]
async fn a_correction_says_where_it_counts_and_where_it_does_not() {
    let call = async |scene: &Scene| {
        let headers = [("x-holdgate-task", "job"), ("x-holdgate-agent", "helper")];
        scene
            .call("/chat/completions", &headers, &json!({"model": "support", "messages": []}))
            .await;
    };
    let scene = Scene::start(&PLAN.replace("1500ms", "1h")).await;
    call(&scene).await;
    let counts = scene.get("/api/jobs/job").await["label_counts"].take();
    assert_eq!(
        counts,
        json!(["It counts in the verdict of `trial`.", "It counts in the scorecard of `helper`."])
    );

    let scene = Scene::start(PLAN).await;
    call(&scene).await;
    scene.ripe_verdict().await;
    assert_says(
        scene.page_text("/jobs?task=job").await,
        "It does not count in the verdict of trial: the job's outcome window has closed",
    );

    let plan = format!("{PLAN}outcome_source = 'judge'\naudit_rate = 0.0001");
    let scene = Scene::start(&plan.replace("1500ms", "1h")).await;
    call(&scene).await;
    scene.report(json!({"task": "job", "success": true, "source": "judge"})).await;
    let page = scene.page_text("/jobs?task=job").await;
    assert_says(&page, "people's only on jobs drawn for audit");
    assert_says(&page, "It does not count in the success rate of helper");
    assert!(!page.contains("will count as") && !page.contains("not reported"), "{page}");
}

#[tokio::test]
async fn a_job_s_page_has_all_of_its_calls_agents_and_details() {
    let scene = Scene::start("").await;
    let call = |number: u32| {
        let agent = if number < 10_100 { "first" } else { "second" };
        json!({"id": number.to_string(), "task": "long", "agent": agent, "model": "mock/small", "cost_usd": 0})
    };
    for batch in (0..10_200).collect::<Vec<_>>().chunks(3400) {
        scene
            .post(
                "/api/import",
                json!({"calls": batch.iter().copied().map(call).collect::<Vec<_>>()}),
            )
            .await;
    }
    let details = json!({"task": " long ", "success": false, "error_flagged": true, "human_minutes": 7, "incident_usd": 250});
    scene.report(details).await;
    let page = scene.page_text("/jobs?task=+long%20").await;
    for wanted in [
        "10,200 calls",
        "Agents: first, second",
        "Error flaggedyes",
        "Human minutes7",
        "Incident$250.00",
    ] {
        assert_says(&page, wanted);
    }
}
