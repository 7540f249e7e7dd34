//! Client keys that are made, limited, rotated and revoked while the server runs.

use holdgate_loadtest::{Answer, Client};
use serde_json::{Value, json};

use crate::harness::{Holdgate, assert_says, eventually, text};
use crate::stage::*;

const FILE_KEY: &str = "keys.app.key_env = 'APP_KEY'\nkeys.app.agent = 'support'";

impl Holdgate {
    async fn make_key(&self, request: Value) -> String {
        self.post("/api/keys", request).await["key"].as_str().unwrap().into()
    }

    async fn rotate(&self, name: &str, overlap: &str) -> String {
        let path = format!("/api/keys/{name}/rotate");
        self.post(&path, json!({"overlap": overlap})).await["key"].as_str().unwrap().into()
    }

    async fn chat_with(&self, key: &str) -> Answer {
        self.call(CHAT, &[("authorization", &format!("Bearer {key}"))], &plain()).await
    }

    async fn statuses<const N: usize>(&self, keys: [&str; N]) -> [u16; N] {
        let mut statuses = [0; N];
        for (status, key) in statuses.iter_mut().zip(keys) {
            *status = self.chat_with(key).await.status.as_u16();
        }
        statuses
    }
}

#[tokio::test]
async fn the_first_key_closes_the_gateway_and_revoking_the_last_does_not_open_it() {
    let mut stage = Stage::start("", healthy).await;
    let access = stage.get("/api/access").await;
    assert_has(&access, json!({"key_required": false, "first_key_closes": true}));
    assert_says(&access["if_changed"], "closes the gateway");
    let made = stage.ask("/api/keys", Some(&json!({"name": "alice"}))).await;
    assert_eq!((made.status.as_u16(), made.header("cache-control")), (201, Some("no-store")));
    assert_eq!(made.json()["notices"], access["if_changed"]);
    let key = made.json()["key"].as_str().unwrap().to_owned();
    stage.crash_and_restart().await;
    assert_eq!(stage.statuses([&key, "sk-own"]).await, [200, 401]);

    assert_says(stage.page_text("/keys/alice").await, "This is the last key");
    assert_says(stage.delete("/api/keys/alice").await.text(), "stays closed");
    assert_eq!(stage.delete("/api/keys/alice").await.status, 200);
    assert_says(stage.chat_with(&key).await.text(), "revoked or replaced");
    stage.reload(&stage.config("")).await.unwrap();
    stage.restart().await;
    assert_eq!(stage.statuses([&key, "sk-own"]).await, [401, 401]);
    assert_eq!(stage.get("/api/keys").await, json!([]));
    assert_eq!(stage.get("/api/keys?all=true").await[0]["revoked"], true);

    stage.put("/api/access", json!({"key_required": false})).await;
    let again = stage.make_key(json!({"name": "alice"})).await;
    assert_eq!(stage.statuses([&key, &again, "sk-own"]).await, [401, 200, 200]);
    assert_eq!(
        stage.changes("kind=key").await,
        [
            "api: Every call needs a key.",
            "api: Made.",
            "api: Revoked.",
            "api: Calls without a key are served.",
            "api: Made.",
        ]
    );
}

#[tokio::test]
async fn keys_can_be_handed_out_while_clients_without_one_go_on() {
    let stage = Stage::start("", healthy).await;
    let key = stage.make_key(json!({"name": "alice", "keep_open": true})).await;
    stage.make_key(json!({"name": "bob"})).await;
    assert_eq!(stage.record_of(&stage.chat_with(&key).await).await["key"], "alice");
    assert_eq!(stage.record_of(&stage.chat_with("sk-own").await).await["key"], json!(null));
    let seen = stage.main.received();
    let seen: Vec<_> = seen.iter().map(|it| it.header("authorization")).collect();
    assert_eq!(seen, [None, Some("Bearer sk-own")]);
    stage.put("/api/access", json!({"key_required": true})).await;
    assert_eq!(stage.statuses([&key, "sk-own"]).await, [200, 401]);
}

#[tokio::test]
async fn limits_and_tags_hold_from_the_next_call_and_across_a_rotation() {
    let stage = Stage::start("routes.dear.model = 'main/large'", healthy).await;
    let key = stage.make_key(json!({"name": "alice", "tags": {"team": "search"}})).await;
    let call = stage.record_of(&stage.chat_with(&key).await).await;
    assert_has(&call, json!({"key": "alice", "tags": {"team": "search"}}));

    stage.put("/api/keys/alice", json!({"routes": ["dear"]})).await;
    assert_refused(&stage.chat_with(&key).await, 403, "route_not_allowed");
    let limited = json!({"agent": "bot", "spend_limit": {"usd": "0.003", "period": "1d"}});
    stage.put("/api/keys/alice", limited).await;
    let call = stage.record_of(&stage.chat_with(&key).await).await;
    assert_eq!((&call["agent"], call["tags"].get("team")), (&json!("bot"), None));
    let next = stage.rotate("alice", "1h").await;
    assert_eq!(stage.statuses([&key, &next]).await, [402, 402]);
    assert_eq!(stage.get("/api/keys/alice").await["used_usd"], "0.0032");
    assert_says(stage.get("/api/attention").await, "Key `alice` has used 100%");

    stage.put("/api/keys/alice", json!({"rate_limit": {"calls": 1, "period": "1d"}})).await;
    assert_eq!(stage.statuses([&key, &next]).await, [200, 429]);
}

#[tokio::test]
async fn an_overlap_ends_by_itself_never_grows_and_is_cut_short_by_a_revocation() {
    let mut stage = Stage::start("", healthy).await;
    let first = stage.make_key(json!({"name": "app"})).await;
    let second = stage.rotate("app", "1s").await;
    let third = stage.rotate("app", "30d").await;
    eventually("the overlap to end", async || {
        (stage.chat_with(&first).await.status == 401).then_some(())
    })
    .await;
    stage.restart().await;
    assert_eq!(stage.statuses([&first, &second, &third]).await, [401, 200, 200]);
    let fourth = stage.rotate("app", "0s").await;
    assert_eq!(stage.statuses([&second, &third, &fourth]).await, [401, 401, 200]);
    assert_eq!(stage.get("/api/keys/app").await["overlap_until"], json!(null));
    let fifth = stage.rotate("app", "1d").await;
    stage.delete("/api/keys/app").await;
    assert_eq!(stage.statuses([&fourth, &fifth]).await, [401, 401]);
}

#[tokio::test]
async fn a_key_in_the_file_is_changed_there_but_can_be_rotated_and_revoked_for_good() {
    let both = format!("{FILE_KEY}\nkeys.batch.key_env = 'BATCH_KEY'");
    let mut stage = Stage::start(&both, healthy).await;
    assert_says(stage.put("/api/keys/app", json!({})).await.text(), "is in the file");
    assert_eq!(stage.ask("/api/keys", Some(&json!({"name": "app"}))).await.status, 409);
    assert_eq!(stage.put("/api/access", json!({"key_required": false})).await.status, 409);

    let rotated = stage.rotate("app", "1h").await;
    stage.delete("/api/keys/batch").await;
    stage.reload(&stage.config(&format!("{both}\nkeys.batch.agent = 'edited'"))).await.unwrap();
    stage.restart().await;
    assert_eq!(stage.statuses([APP_KEY, &rotated, BATCH_KEY]).await, [200, 200, 401]);
    assert_eq!(stage.record_of(&stage.chat_with(&rotated).await).await["agent"], "support");
    assert_says(text(&stage.run("check").await.stderr), "key `batch` was made, rotated or revoked");
    stage.reload(&stage.config("")).await.unwrap();
    assert_eq!(stage.statuses([APP_KEY, &rotated, "sk-own"]).await, [401, 200, 401]);
}

#[tokio::test]
async fn require_key_guards_a_listener_off_loopback_before_there_is_any_key() {
    let public = Holdgate::new("server.listen = '0.0.0.0:4000'\nserver.require_key = true", &[]);
    assert!(public.run("check").await.status.success());
    let stage = Stage::start("server.require_key = true", healthy).await;
    assert_refused(&stage.call(CHAT, &[], &plain()).await, 401, "invalid_api_key");
    let key = stage.make_key(json!({"name": "first", "keep_open": true})).await;
    assert_eq!(stage.statuses([&key, "sk-own"]).await, [200, 401]);
}

#[tokio::test]
async fn a_request_that_is_wrong_or_stale_changes_nothing() {
    let stage = Stage::start("", healthy).await;
    for (request, named) in [
        (json!({}), "name"),
        (json!({"name": "a b"}), "a key's name"),
        (json!({"name": "a", "key": "chosen"}), "unknown field `key`"),
        (json!({"name": "a", "routes": ["suport"]}), "did you mean `support`"),
        (json!({"name": "a", "tags": {"cost center": "x"}}), "no tag's name"),
        (json!({"name": "a", "spend_limit": {"usd": 1, "period": "90d"}}), "1m to 31d"),
        (json!({"name": "a", "rate_limit": {"calls": 0, "period": "1m"}}), "rate_limit.calls"),
    ] {
        let answer = stage.ask("/api/keys", Some(&request)).await;
        assert_eq!(answer.status, 422, "{}", answer.text());
        assert_says(answer.text(), named);
    }
    assert_eq!(stage.get("/api/access").await["first_key_closes"], true);
    let key = stage.make_key(json!({"name": "a"})).await;
    for (path, request, status) in [
        ("/api/keys", json!({"name": "a"}), 409),
        ("/api/keys", json!({"name": key}), 422),
        ("/api/keys/a/rotate", json!({"overlap": "31d"}), 422),
        ("/api/keys/a/rotate", json!({"overlap": "0s", "if_version": 2}), 409),
        ("/api/keys/b/rotate", json!({}), 404),
    ] {
        assert_eq!(stage.ask(path, Some(&request)).await.status, status, "{path}");
    }
    assert_eq!(stage.delete("/api/keys/b").await.status, 404);
    assert_eq!(stage.get("/api/keys/a").await["version"], 1);
}

#[tokio::test]
async fn no_key_reaches_the_ledger_a_log_an_export_a_page_or_a_provider() {
    let mut stage = Stage::start(FILE_KEY, healthy).await;
    let first = stage.make_key(json!({"name": "alice"})).await;
    let keys = [first, stage.rotate("alice", "1h").await, stage.rotate("app", "1h").await];
    let keys: Vec<_> = keys.iter().map(String::as_str).chain([APP_KEY]).collect();
    for round in ["valid", "revoked"] {
        for key in &keys {
            let everywhere = [("x-api-key", *key), ("x-my-token", key)];
            let answer = stage.call(&format!("{CHAT}?key={key}"), &everywhere, &plain()).await;
            assert_eq!(answer.status == 200, round == "valid");
        }
        stage.delete("/api/keys/alice").await;
        stage.delete("/api/keys/app").await;
    }
    let mut written = format!("{:?}", stage.main.received());
    for path in ["/api/keys?all=true", "/api/changes", "/keys", "/keys/alice", "/metrics"] {
        written += &stage.ask(path, None).await.text();
    }
    for line in ["export --admin ADMIN", "export --log --admin ADMIN", "keys --admin ADMIN"] {
        written += &stage.printed(line).await;
    }
    stage.terminate().await;
    written += &(stage.stored_bytes() + &stage.log());
    assert_says(&written, "key `alice` is rotated");
    for key in keys {
        assert!(
            !written.contains(&key[4..16]) && !written.contains(&key[key.len() - 14..]),
            "{key}"
        );
    }
}

#[tokio::test]
async fn the_viewer_reads_keys_and_routes_but_gets_no_form_and_changes_nothing() {
    let tokens =
        [("HOLDGATE_ADMIN_TOKEN", "the admin's token"), ("HOLDGATE_VIEWER_TOKEN", "viewer")];
    let holdgate = Holdgate::start_with("routes.support.model = 'openai/gpt-4.1'", &tokens).await;
    holdgate.make_key(json!({"name": "alice"})).await;
    let before = holdgate.get("/api/changes").await;
    for (line, status) in [
        ("GET /api/keys", 200),
        ("GET /keys", 200),
        ("GET /keys/alice", 200),
        ("GET /routes/support", 200),
        ("GET /changes", 200),
        ("GET /new-key", 403),
        ("GET /new-route", 403),
        ("GET /routes/support/edit", 403),
        ("POST /api/keys", 403),
        ("PUT /api/keys/alice", 403),
        ("POST /api/keys/alice/rotate", 403),
        ("DELETE /api/keys/alice", 403),
        ("PUT /api/access", 403),
        ("PUT /api/routes/support", 403),
        ("DELETE /api/routes/support", 403),
    ] {
        let (method, path) = line.split_once(' ').unwrap();
        let (url, viewer) =
            (format!("{}{path}", holdgate.admin), ("authorization", "Bearer viewer"));
        let mut request = Client::json_request(&url, &[viewer], &json!({})).unwrap();
        *request.method_mut() = method.parse().unwrap();
        let answer = holdgate.client.send(request).await.unwrap();
        assert_eq!(answer.status, status, "{line}");
        assert!(
            ["data-saves", "data-opens"].iter().all(|it| !answer.text().contains(it)),
            "{line}"
        );
    }
    assert_eq!(holdgate.get("/api/changes").await, before);
}
