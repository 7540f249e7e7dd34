//! Spend by user, tag and month: through the API, the export, the command line and the page.

mod page;
mod tags;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::harness::{Holdgate, assert_says, text};
use crate::stage::assert_has;

const CALLS: &str = "\
id,task,at,agent,user,model,cost_usd,input_tokens,cache_write_tokens,output_tokens,holdgate.tag.team,Holdgate.Tag.Customer
1,a,2026-10-31T23:59:59Z,helper,ana,mock/large,1,100,40,10,search,München
2,a,2026-11-01T00:00:00Z,helper,ana,mock/small,2,100,0,10,search,München
3,b,2026-11-15T12:00:00Z,helper,bo,mock/large,4,100,7,10,ads,\"Acme, Inc.\"
4,c,2026-11-30T23:00:00Z,triage,,mock/large,8,100,0,10,search,=cmd()
5,d,2026-12-01T00:00:00Z,triage,bo,mock/large,16,100,0,10,,NA
";

async fn holding(calls: &str) -> Holdgate {
    let holdgate = Holdgate::start("").await;
    holdgate.write("calls.csv", calls);
    holdgate.run_json("import calls.csv --admin ADMIN").await;
    holdgate
}

fn ago(minutes: i64) -> Timestamp {
    Timestamp::now() - SignedDuration::from_mins(minutes)
}

/// Each group's keys and cost.
async fn groups(holdgate: &Holdgate, query: &str) -> Value {
    let spend = holdgate.get(&format!("/api/spend?{query}")).await;
    spend["groups"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["keys"], it["cost_usd"]]))
        .collect()
}

#[tokio::test]
async fn spend_splits_three_ways_and_filters_repeat() {
    let holdgate = holding(CALLS).await;
    let by = async |query| groups(&holdgate, query).await;
    assert_eq!(by("by=user").await, json!([[["bo"], "20"], [[null], "8"], [["ana"], "3"]]));
    assert_eq!(
        by("by=month").await,
        json!([[["2026-10"], "1"], [["2026-11"], "14"], [["2026-12"], "16"]])
    );
    assert_eq!(
        by("by=tag:Team,tag:customer,model&since=2026-11&until=2026-12").await,
        json!([
            [["search", "=cmd()", "mock/large"], "8"],
            [["ads", "Acme, Inc.", "mock/large"], "4"],
            [["search", "München", "mock/small"], "2"],
        ])
    );
    assert_eq!(
        by("by=agent&where=tag:team=search&where=user=ana").await,
        json!([[["helper"], "3"]])
    );
    assert_eq!(
        by("by=agent&where=user=ana&where=user=bo&where=month=2026-11").await,
        json!([[["helper"], "6"]])
    );
    assert_eq!(by("by=tag:customer&where=tag:team=").await, json!([[["NA"], "16"]]));
    assert_eq!(by("by=user&limit=1&offset=2").await, json!([[["ana"], "3"]]));

    let spend = holdgate.get("/api/spend?by=tag:team,model&where=user=ana").await;
    assert_has(&spend, json!({"by": "tag:team,model", "where": ["user=ana"], "group_count": 2}));
    assert_has(&spend, json!({"cost_usd": "3", "jobs": 1, "calls": 2, "cache_write_tokens": 40}));
    assert_has(&spend["groups"][0], json!({"key": "search,mock/small", "jobs": 1}));
    let released = holdgate.get("/api/spend?by=agent").await;
    let released: holdgate_admin::SpendReport = serde_json::from_value(released).unwrap();
    assert_eq!(released.groups[0].key.as_deref(), Some("triage"));
}

#[tokio::test]
async fn a_query_that_would_mislead_is_refused_with_its_cause() {
    let holdgate = Holdgate::start("").await;
    for (query, cause) in [
        ("by=team", "tag:NAME"),
        ("by=day,agent,model,user", "at most three"),
        ("by=user,user", "twice"),
        ("where=search", "tag:team=search"),
        ("where=month=11/2026", "month=2026-12"),
        ("where=day=2026-1-5", "day=2026-12-24"),
        ("since=2026-13", "an age such as 30d"),
        ("since=7d&until=30d", "later than"),
        ("since=2026-11&until=2026-11", "the month after"),
        ("since=7d&since=30d", "twice"),
        ("filter=agent", "unknown field"),
        ("from=2026-11", "`since`, `until`, `by` and `where`"),
    ] {
        for path in ["/api/spend", "/api/export"] {
            let answer = holdgate.ask(&format!("{path}?{query}"), None).await;
            assert_eq!(answer.status, 422, "{path}?{query}");
            assert_says(answer.text(), cause);
        }
    }
}

#[tokio::test]
async fn the_export_has_the_chosen_groups_and_opens_in_excel() {
    let holdgate = holding(CALLS).await;
    let export = async |query| holdgate.ask(&format!("/api/export?{query}"), None).await.text();
    let columns = "jobs,calls,charges,unpriced_calls,input_tokens,cache_read_tokens,output_tokens,\
                   cost_usd,label,estimate_usd,estimate_label,cache_write_tokens,cache_write_1h_tokens";
    let wanted = format!(
        "\u{feff}tag:customer,{columns}\n'=cmd(),1,1,0,0,100,0,10,8,measured,,,0,0\n\
         München,1,2,0,0,200,0,20,3,measured,,,40,0\n"
    );
    assert_eq!(export("by=tag:customer&where=tag:team=search&excel=true").await, wanted);
    let line = "export --by tag:customer --where tag:team=search --excel --admin ADMIN";
    assert_eq!(text(&holdgate.run(line).await.stdout), wanted);
    // Without `by`, the job of two calls counts in the first row only.
    assert_eq!(
        export("where=user=ana").await,
        format!(
            "day,agent,model,{columns}\n2026-10-31,helper,mock/large,1,1,0,0,100,0,10,1,measured,,,40,0\n\
             2026-11-01,helper,mock/small,0,1,0,0,100,0,10,2,measured,,,0,0\n"
        )
    );
}

#[tokio::test]
async fn the_command_line_splits_and_filters_like_the_api() {
    let holdgate = holding(CALLS).await;
    let line = "spend --by tag:team,user --where agent=helper --since 2026-11 --admin ADMIN";
    let query = "/api/spend?by=tag:team,user&where=agent=helper&since=2026-11";
    assert_eq!(holdgate.run_json(line).await, holdgate.get(query).await);
    let printed = holdgate.printed(line).await;
    let rows: Vec<_> =
        printed.lines().map(|it| Vec::from_iter(it.split_whitespace()).join(" ")).collect();
    let wanted = [
        "tag:team user jobs calls unpriced cost",
        "ads bo 1 1 0 $4.00",
        "search ana 0 1 0 $2.00",
        "total 1 2 0 $6.00",
    ];
    assert_eq!(rows, wanted);
    for (flags, slip) in [
        ("--by tag:taem", "No call has had the tag `taem`; did you mean `team`"),
        ("--where tag:team=Search", "The letter case of a value counts"),
        ("--since 2026-11 --until 2026-11", "`until` is the first time that is left out"),
    ] {
        assert_says(holdgate.printed(&format!("spend {flags} --admin ADMIN")).await, slip);
    }
    assert_eq!(holdgate.run("spend --by team --admin ADMIN").await.status.code(), Some(2));
}

#[tokio::test]
async fn a_period_is_as_long_on_every_page_and_counts_spend_when_it_happened() {
    let hourly =
        (0..1000).map(|hour| format!("{hour},job-{hour},{},steady,m,1\n", ago(60 * hour + 30)));
    let old_job =
        [31 * 24 * 60, 5].map(|age| format!("old-{age},old,{},patient,m,0.25\n", ago(age)));
    let calls =
        format!("id,task,at,agent,model,cost_usd\n{}", String::from_iter(hourly.chain(old_job)));
    let holdgate = holding(&calls).await;
    for (period, spend) in [("24h", "24.25"), ("7d", "168.25"), ("30d", "720.25")] {
        assert_eq!(holdgate.get(&format!("/api/spend?since={period}")).await["cost_usd"], spend);
        assert_says(holdgate.page_text(&format!("/?period={period}")).await, &format!("${spend}"));
        assert_says(
            holdgate.page_text(&format!("/spend?since={period}")).await,
            &format!("${spend}"),
        );
    }
    let agents = &holdgate.get("/api/agents").await["agents"];
    assert_eq!([0, 1].map(|it| &agents[it]["spent"]["spend_usd"]), ["720", "0.25"]);
    let listed = holdgate.page_text("/agents").await;
    assert!(listed.contains("$720.00") && listed.contains("$0.25"), "{listed}");
    assert_says(holdgate.page_text("/agents/patient").await, "since then cost $0.25");
}
