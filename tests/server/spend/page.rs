//! The Spend page, and the links that lead to it from the other pages.

use super::{CALLS, ago, holding};
use crate::harness::{Holdgate, assert_says};

/// The address of the first link on a page whose text begins so.
async fn link(holdgate: &Holdgate, path: &str, text: &str) -> String {
    let html = holdgate.ask(path, None).await.text();
    let is_it = |link: &&str| link.split_once('>').is_some_and(|it| it.1.starts_with(text));
    let link = html.split("<a ").find(is_it).unwrap_or_else(|| panic!("no {text} in {html}"));
    link.split("href=\"").nth(1).unwrap().split('"').next().unwrap().replace("&#38;", "&")
}

/// The rows of the export that a page offers, without the header.
async fn exported(holdgate: &Holdgate, path: &str) -> Vec<String> {
    let export = holdgate.ask(&link(holdgate, path, "Export").await, None).await.text();
    assert!(export.starts_with('\u{feff}'), "{export}");
    export.lines().skip(1).map(Into::into).collect()
}

#[tokio::test]
async fn a_group_opens_and_the_export_is_what_the_page_shows() {
    let holdgate = holding(CALLS).await;
    let teams = "/spend?by=tag:team&by=&by=&since=2026-11&until=2026-12&only=&is=";
    assert_says(holdgate.page_text(teams).await, "$14.00");
    let search = link(&holdgate, teams, "search").await;
    let shown = holdgate.page_text(&search).await;
    for wanted in ["Tag team: search", "$10.00", "mock/large", "80.0%", "mock/small", "20.0%"] {
        assert_says(&shown, wanted);
    }
    let rows = exported(&holdgate, &search).await;
    assert_eq!(
        rows,
        [
            "mock/large,1,1,0,0,100,0,10,8,measured,,,0,0",
            "mock/small,1,1,0,0,100,0,10,2,measured,,,0,0"
        ]
    );
    assert_says(holdgate.page_text(&link(&holdgate, &search, "Remove").await).await, "$14.00");

    let typed = holdgate.ask("/spend?by=user&only=tag:customer&is=+M%C3%BCnchen", None).await;
    assert_says(holdgate.page_text(typed.header("location").unwrap()).await, "$3.00");
    let untagged = link(&holdgate, "/spend?by=tag:team", "(no team)").await;
    assert_says(holdgate.page_text(&untagged).await, "1 call in 1 job");
    assert_says(
        holdgate.page_text("/spend?where=user=nobody").await,
        "No call in this time passes",
    );
}

#[tokio::test]
async fn every_agent_can_be_reached_and_its_export_is_its_own() {
    let recent = (1..=230).map(|nth| format!("{nth},{},agent-{nth},m,{nth}\n", ago(60)));
    let calls = format!(
        "id,at,agent,model,cost_usd\nold,2020-01-01,agent-3,m,150\n{}",
        String::from_iter(recent)
    );
    let holdgate = holding(&calls).await;
    assert_eq!(holdgate.get("/api/agents").await["unlisted"], 130);
    assert_says(holdgate.page_text("/agents").await, "leaves out 130 cheaper agents");

    let mut path = link(&holdgate, "/", "all others").await;
    assert_eq!(path, link(&holdgate, "/agents", "See the spend").await);
    assert_eq!(exported(&holdgate, &path).await.len(), 230);
    for _ in 0..2 {
        path = link(&holdgate, &path, "Next").await;
    }
    let last = holdgate.page_text(&path).await;
    assert!(
        last.contains("Rows 201 to 230 of 230")
            && last.contains("agent-30")
            && !last.contains("Next"),
        "{last}"
    );

    let own = exported(&holdgate, "/agents/agent-3").await;
    assert!(
        matches!(&own[..], [only] if only.contains(",agent-3,") && only.contains(",3,measured")),
        "{own:?}"
    );
}

#[tokio::test]
async fn a_tag_stays_text_on_the_page() {
    let holdgate = holding("id,model,cost_usd,holdgate.tag.team\n1,m,1,<img src=x>&\"'\n").await;
    let page = "/spend?by=tag:team";
    for path in [page.to_owned(), link(&holdgate, page, "&#60;img").await] {
        let html = holdgate.ask(&path, None).await.text();
        assert!(!html.contains("<img src=x") && html.contains("$1.00"), "{html}");
    }
}

#[tokio::test]
async fn after_a_crash_every_page_gives_spend_as_a_lower_bound() {
    let mut holdgate =
        holding(&format!("id,at,agent,model,cost_usd\n1,{},helper,m,7\n", ago(5))).await;
    holdgate.crash_and_restart().await;
    for path in ["/", "/spend", "/agents", "/agents/helper"] {
        assert_says(holdgate.page_text(path).await, "≥\u{a0}$7.00");
    }
}
