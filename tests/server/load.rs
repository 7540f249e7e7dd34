//! A short seeded load, and the reconciliation that closes it.

use std::time::Duration;

use holdgate_loadtest::{Books, Deployment, DeploymentError, Load, MockProvider};

use crate::harness::{Holdgate, mock};

const CONFIG: &str = include_str!("../../loadtest/holdgate.toml");

async fn deploy(config: &str) -> (Holdgate, MockProvider, Deployment) {
    let mock = mock().await;
    let config = config.replace("http://127.0.0.1:9000/v1", &mock.base_url());
    let env = [("APP_KEY", "the-client-key"), ("HOLDGATE_ADMIN_TOKEN", "the-admin-token")];
    let config = format!("keys.app.key_env = 'APP_KEY'\n{config}");
    let holdgate = Holdgate::start_with(&config, &env).await;
    let deployment = Deployment {
        gateway: holdgate.gateway.clone(),
        admin: holdgate.admin.clone(),
        mock: mock.base_url(),
        route: "load".into(),
        key: Some(env[0].1.into()),
        admin_token: Some(env[1].1.into()),
    };
    (holdgate, mock, deployment)
}

fn brief(rate: f64) -> Load {
    Load { rate, duration: Duration::from_secs(1), ..Load::default() }
}

#[tokio::test]
async fn a_seeded_load_repeats_and_the_ledger_matches_the_provider() {
    let (_holdgate, mock, deployment) = deploy(CONFIG).await;
    deployment.check().await.unwrap();
    let load = Load { disconnects: 0.2, event_gap: Duration::from_millis(1), ..brief(100.0) };
    let mut counts = Vec::new();
    for _ in 0..2 {
        let books = Books::read(&deployment).await.unwrap();
        let reports = [load.run(&deployment).await];
        let reconciliation = books.reconcile(&deployment, &reports).await.unwrap();
        let [report] = reports;
        assert!(report.failures.is_empty(), "{report}");
        assert!(reconciliation.is_exact(), "{reconciliation}");
        assert!(reconciliation.to_string().contains("cost in USD"));
        assert_eq!(report.accepted_outcomes(), report.started_jobs());
        assert!(report.disconnects > 5 && report.completed_calls() > report.started_jobs());
        counts.push((report.started_jobs(), report.completed_calls(), report.disconnects));
    }
    assert_eq!(counts[0], counts[1]);
    assert_eq!(Vec::from_iter(mock.totals().keys()), ["load-large", "load-small"]);
}

#[tokio::test]
async fn slow_readers_are_served_and_reconciled() {
    let (_holdgate, _mock, deployment) = deploy(CONFIG).await;
    let books = Books::read(&deployment).await.unwrap();
    let load = Load { slow_readers: 1.0, max_calls: 1, max_open_jobs: 1, ..brief(20.0) };
    let reports = [load.run(&deployment).await];
    let reconciliation = books.reconcile(&deployment, &reports).await.unwrap();
    let [report] = reports;
    assert!(reconciliation.is_exact() && report.completed_calls() > 0, "{reconciliation}");
    assert!(report.skipped_jobs > 0 && !report.kept_schedule(), "{report}");
}

#[tokio::test]
async fn a_wrong_price_and_a_call_past_the_gateway_each_show_as_a_difference() {
    let (holdgate, mock, deployment) = deploy(&CONFIG.replace("output = 16", "output = 17")).await;
    let before = Books::read(&deployment).await.unwrap();
    let reports = [brief(50.0).run(&deployment).await];
    let after = Books::read(&deployment).await.unwrap();
    assert_eq!(Vec::from_iter(before.compare(&after, &reports).differences()), ["cost in USD"]);

    let unseen = serde_json::json!({"model": "load-large", "prompt": "Hello"});
    holdgate.client.post(&format!("{}/completions", mock.base_url()), &unseen).await.unwrap();
    let reconciliation = after.compare(&Books::read(&deployment).await.unwrap(), &[]);
    assert_eq!(reconciliation.differences().next(), Some("priced calls"));
}

#[tokio::test]
async fn a_route_that_leads_elsewhere_is_found_with_one_call() {
    let (_holdgate, elsewhere, deployment) = deploy(CONFIG).await;
    let unused = mock().await;
    let checked = Deployment { mock: unused.base_url(), ..deployment }.check().await;
    assert!(matches!(checked, Err(DeploymentError::NotMocked(_))), "{checked:?}");
    assert_eq!(elsewhere.totals().values().map(|it| it.calls).sum::<u64>(), 1);
}
