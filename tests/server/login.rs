//! The dashboard's cookie, its CSRF token, and the token that only reads.

use holdgate_loadtest::{Answer, Client};
use http::Method;

use crate::harness::{Holdgate, text};
use crate::scene::{PLAN, Scene};

const TOKENS: [(&str, &str); 2] =
    [("HOLDGATE_ADMIN_TOKEN", "open sesame"), ("HOLDGATE_VIEWER_TOKEN", "only looking")];
const STOP: &str = "/api/experiments/trial/stop";

async fn send(
    server: &Holdgate,
    method: Method,
    path: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> Answer {
    let url = format!("{}{path}", server.admin);
    let mut request = Client::json_request(&url, headers, &().into()).unwrap();
    (*request.method_mut(), *request.body_mut()) = (method, body.to_owned().into());
    server.client.send(request).await.unwrap()
}

async fn get(server: &Holdgate, path: &str, cookie: &str) -> Answer {
    send(server, Method::GET, path, &[("cookie", cookie)], "").await
}

/// The cookie, and the CSRF token that its pages hold.
async fn log_in(server: &Holdgate, token: &str) -> (String, String) {
    let answer = send(server, Method::POST, "/login", &[], &format!("token={token}")).await;
    let cookie = answer.header("set-cookie").unwrap().split(';').next().unwrap();
    let page = get(server, "/", cookie).await.text();
    let (_, rest) = page.split_once("\"csrf-token\" content=\"").unwrap();
    (cookie.into(), rest.split('"').next().unwrap().into())
}

#[tokio::test]
async fn a_page_leads_to_the_login_and_back_but_never_to_another_site() {
    let scene = Scene::start_with(PLAN, &TOKENS).await;
    for path in ["/", "/experiments/trial", "/new-experiment/forecast", "/jobs", "/audit"] {
        let answer = get(&scene, path, "holdgate_session=99999999999.00").await;
        let wanted = format!("/login?next={}", path.replace('/', "%2F"));
        assert_eq!((answer.header("location"), answer.text()), (Some(&*wanted), String::new()));
    }
    let wrong = send(&scene, Method::POST, "/login", &[], "token=guess").await;
    assert!(wrong.status == 401 && wrong.header("set-cookie").is_none());
    for (next, wanted) in [
        ("/jobs%3Ftask=a", "/jobs?task=a"),
        ("//pages.example", "/"),
        ("/%5Cpages.example", "/"),
        ("/%09/pages.example", "/"),
        ("https://pages.example", "/"),
    ] {
        let form = format!("token=open+sesame&next={next}");
        let answer = send(&scene, Method::POST, "/login", &[], &form).await;
        assert_eq!(answer.header("location"), Some(wanted));
        let cookie = answer.header("set-cookie").unwrap();
        assert!(cookie.ends_with("HttpOnly; SameSite=Lax") && !cookie.contains("sesame"));
    }
    let log_in =
        async |header| send(&scene, Method::POST, "/login", &[header], "token=open+sesame").await;
    assert!(
        log_in(("origin", "https://proxy.example"))
            .await
            .header("set-cookie")
            .unwrap()
            .ends_with("Secure")
    );
    assert_eq!(log_in(("sec-fetch-site", "cross-site")).await.status, 403);
}

#[tokio::test]
async fn a_cookie_holds_on_any_server_with_the_same_token_and_on_no_other() {
    let (cookie, _) = log_in(&Holdgate::start_with("", &TOKENS).await, "open+sesame").await;
    let twin = Holdgate::start_with("", &TOKENS).await;
    let other = Holdgate::start_with("", &[("HOLDGATE_ADMIN_TOKEN", "changed")]).await;
    assert_eq!(get(&twin, "/api/spend", &cookie).await.status, 200);
    assert_eq!(get(&other, "/api/spend", &cookie).await.status, 401);
}

#[tokio::test]
async fn a_cookie_changes_nothing_without_its_csrf_token() {
    let scene = Scene::start_with(PLAN, &TOKENS).await;
    let ((cookie, own), (_, viewers)) =
        (log_in(&scene, "open+sesame").await, log_in(&scene, "only+looking").await);
    let stop =
        async |header| send(&scene, Method::POST, STOP, &[("cookie", &cookie), header], "").await;
    for header in [("accept", "*/*"), ("x-holdgate-csrf", ""), ("x-holdgate-csrf", &viewers)] {
        assert_eq!(stop(header).await.json()["error"]["code"], "invalid_csrf_token");
    }
    assert_eq!(scene.verdict().await["state"], "running");
    assert_eq!(stop(("x-holdgate-csrf", &own)).await.json()["state"], "ended");
}

#[tokio::test]
async fn the_viewer_token_reads_all_but_pairs_and_changes_nothing() {
    let scene = Scene::start_with(PLAN, &TOKENS).await;
    let (cookie, csrf_token) = log_in(&scene, "only+looking").await;
    let by_cookie = [("cookie", &*cookie), ("x-holdgate-csrf", &csrf_token)];
    for (path, methods) in scene.get("/api/openapi.json").await["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            for headers in [&by_cookie[..], &[("authorization", "Bearer only looking")]] {
                let (verb, path) =
                    (method.to_uppercase().parse().unwrap(), path.replace(['{', '}'], ""));
                let answer = send(&scene, verb, &path, headers, "").await;
                assert_ne!(answer.status, 401, "{method} {path}");
                assert_eq!(
                    answer.json()["error"]["code"] == "read_only",
                    // Pairs hold prompts and replies.
                    method != "get" || path.ends_with("pairs"),
                    "{method} {path}"
                );
            }
        }
    }
    let page = get(&scene, "/experiments/trial", &cookie).await.text();
    assert!(page.contains("Read-only") && !page.contains("data-posts"));
}

#[tokio::test]
async fn a_viewer_token_needs_a_different_admin_token() {
    let same = [("HOLDGATE_ADMIN_TOKEN", "only looking"), TOKENS[1]];
    for (env, named) in [(&TOKENS[1..], "without an admin token"), (&same[..], "equals")] {
        let checked = Holdgate::new("", env).run("check").await;
        assert!(!checked.status.success() && text(&checked.stderr).contains(named), "{checked:?}");
    }
}

#[tokio::test]
async fn without_a_token_a_link_opens_a_page_but_a_foreign_host_name_does_not() {
    let scene = Scene::start("").await;
    for (header, status) in
        [(("sec-fetch-site", "cross-site"), 200), (("host", "pages.example"), 403)]
    {
        assert_eq!(send(&scene, Method::GET, "/", &[header], "").await.status, status);
    }
}

#[tokio::test]
async fn the_cookie_never_reaches_a_provider() {
    let scene = Scene::start("").await;
    let body = serde_json::json!({"model": "support", "messages": []});
    for (cookie, is_passed) in [("theme=dark", true), ("theme=dark; holdgate_session=1.ab", false)]
    {
        scene.call("/chat/completions", &[("cookie", cookie)], &body).await;
        let last = scene.client.get(&scene.mock.base_url().replace("/v1", "/mock/last")).await;
        assert_eq!(last.unwrap().text().contains(cookie), is_passed, "{cookie}");
    }
}

#[tokio::test]
async fn guesses_are_limited_at_the_form_and_at_the_api_apart() {
    let server = Holdgate::start_with("", &TOKENS).await;
    let (cookie, _) = log_in(&server, "open+sesame").await;
    let try_form = async |token: &str| {
        send(&server, Method::POST, "/login", &[], &format!("token={token}")).await
    };
    let try_api = async |token: &str| {
        send(
            &server,
            Method::GET,
            "/api/spend",
            &[("authorization", &format!("Bearer {token}"))],
            "",
        )
        .await
        .status
    };
    for _ in 0..10 {
        assert_eq!(try_form("guess").await.status, 401);
        assert_eq!(try_api("a scraper's old token").await, 401);
    }
    let refused = try_form("open+sesame").await;
    assert!(refused.status == 429 && refused.header("set-cookie").is_none());
    assert_eq!(try_api("open sesame").await, 200);
    for guess in 0..9 {
        assert_eq!(try_api(&format!("guess {guess}")).await, 401);
    }
    assert_eq!(try_api("open sesame").await, 429);
    assert_eq!(get(&server, "/api/spend", &cookie).await.status, 200, "a login goes on");
}
