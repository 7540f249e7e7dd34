//! `holdgate analyze`, through the executable.
#![cfg(test)]

use std::fmt::Write;
use std::fs;
use std::process::{Command, Output};

use serde_json::{Value, json};

const HEADER: &str = "task,arm,cost_usd,success\n";

/// Both arms on the same tasks. `small` costs a quarter, and of each 50 tasks loses 2 and wins 1.
fn paired(tasks: u32) -> String {
    (0..tasks).fold(HEADER.into(), |mut csv, task| {
        let (size, place) = (f64::from(1 + task % 4), task % 50);
        writeln!(csv, "t{task},large,{},{}", size * 0.5, place < 40).unwrap();
        writeln!(csv, "t{task},small,{},{}", size * 0.125, (2..41).contains(&place)).unwrap();
        csv
    })
}

/// The same runs, as if each arm had had tasks of its own.
fn independent(tasks: u32) -> String {
    paired(tasks).replace(",small", "b,small")
}

fn run(file: impl AsRef<[u8]>, flags: &str) -> Output {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("runs.csv"), file).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_holdgate"));
    command.current_dir(&folder).args(["analyze", "runs.csv"]).args(flags.split_whitespace());
    for (flag, value) in [("--control", "large"), ("--margin", "0.1"), ("--min-saving", "0.2")] {
        if !flags.contains(flag) {
            command.args([flag, value]);
        }
    }
    command.output().unwrap()
}

fn report(file: impl AsRef<[u8]>, flags: &str) -> Value {
    let output = run(file, &format!("--json {flags}"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn refusal(file: impl AsRef<[u8]>, flags: &str) -> String {
    let output = run(file, flags);
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), &*output.stdout), (Some(2), &b""[..]), "{message}");
    message
}

fn with_column(csv: &str, name: &str, cell: impl Fn(usize) -> String) -> String {
    let extra = |line: usize| line.checked_sub(1).map_or(name.into(), &cell);
    csv.lines().enumerate().map(|(line, text)| format!("{text},{}\n", extra(line))).collect()
}

fn assert_near(got: &Value, want: f64) {
    assert!((got.as_f64().unwrap() - want).abs() < 1e-9, "got {got}, want {want}");
}

#[test]
fn shared_tasks_are_paired_and_give_the_formulas_figures() {
    let report = report(paired(200), "");
    assert_eq!(
        [&report["verdict"], &report["winner"], &report["label"]],
        ["adopt", "small", "measured"]
    );
    let (large, small) = (&report["arms"]["large"], &report["arms"]["small"]);
    assert_eq!([&large["cost_usd"], &large["cost_per_success_usd"]], ["250", "1.5625"]);
    assert_eq!([&small["units"], &small["successes"]], [200, 156]);
    assert_eq!(small["design"], "paired");
    assert!(large.get("verdict").is_none());
    // 4 tasks won and 8 lost.
    let variance = (12.0 - 16.0 / 200.0 + 4.0) / 200f64.powi(2);
    assert_near(&small["quality"]["lower"], -0.02 - variance * 20f64.ln() / 0.08 - 0.04);
    assert_near(&small["cost"]["saving"], 1.0 - 0.25 * 160.0 / 156.0);
}

#[test]
fn separate_tasks_need_more_of_them() {
    let few = report(independent(200), "");
    assert_eq!([&few["verdict"], &few["reason"]], ["insufficient_evidence", "quality_open"]);
    assert_eq!(few["arms"]["small"]["design"], "independent");
    assert!(few["more_units"].as_u64().unwrap() > 0);
    assert_eq!(report(independent(600), "")["verdict"], "adopt");
}

#[test]
fn people_get_the_bounds_and_ci_gets_a_status() {
    let adopted = run(paired(200), "--require adopt");
    let text = String::from_utf8(adopted.stdout).unwrap();
    assert_eq!(adopted.status.code(), Some(0));
    for part in ["adopt (measured)", "-2.0 points [-7.5, ", "$250.00", "uncapped"] {
        assert!(text.contains(part), "{part}: {text}");
    }
    let undecided = run(paired(30), "--require adopt");
    assert_eq!(undecided.status.code(), Some(3));
    assert!(undecided.stdout.starts_with(b"insufficient_evidence"));
}

#[test]
fn spreadsheets_files_give_the_same_report() {
    let clean = paired(60);
    let (_, rows) = clean.split_once('\n').unwrap();
    let european = clean.replace(',', ";").replace('.', ",");
    let tabbed = format!("\u{feff}{}", clean.replace(',', "\t").replace('\n', "\r\n"));
    let want = report(&clean, "");
    for (case, file) in [
        ("byte order mark", format!("\u{feff}{clean}").into_bytes()),
        ("UTF-16", tabbed.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("decimal commas", format!("sep=;\n{european}").into()),
        ("words", clean.replace("true", "Yes").replace("false", "FALSE").into()),
        ("digits", clean.replace("true", "1").replace("false", "0").into()),
        ("dollars", clean.replace("large,", "large, $").into()),
        ("header", format!("Task , ARM,Cost (USD),Score\n{rows}").into()),
        ("titles", format!("Evals; March,,,\n\n{}", clean.replace('\n', "\n,,,\n\n")).into()),
        ("two files joined", clean.replace("t30,large", &format!("{HEADER}t30,large")).into()),
        ("other columns", with_column(&clean, "note", |_| "\"a, \"\"b\"\"\nc\"".into()).into()),
        (
            "Latin-1 ids",
            clean
                .replace("\nt", "\n~")
                .bytes()
                .map(|byte| if byte == b'~' { 0xe9 } else { byte })
                .collect(),
        ),
    ] {
        assert_eq!(report(file, ""), want, "{case}");
    }
}

#[test]
fn a_bad_file_is_refused_with_its_cause() {
    for (rows, cause) in [
        ("", "no rows"),
        ("a,large,1,yes\r\n\r\nb,large,cheap,no\r\n", "row 4, column `cost_usd`: `cheap`"),
        ("\"a\nb\",large,1,yes\nc,large,1,maybe\n", "row 3, column `success`: `maybe`"),
        ("a,large,-1,yes\n", "row 2, column `cost_usd`"),
        ("Total,,12,\n", "row 2, column `arm`"),
        (",large,1,yes\n", "row 2, column `task`"),
        ("a,large,0,5,yes\n", "row 2 has more cells"),
        ("a,large,\"1,234\",yes\n", "between thousands"),
        ("a,large,1,\"yes\nb,large,1,no\n", "row 2 opens a quote"),
        ("a,large,1,yes\nb,large,0.", "middle of row 3"),
        ("a,large,1,yes\na,small,1,yes\na,large,1,no\n", "rows 2 and 4"),
        ("a,large,1,yes\nb,Large,1,yes\n", "one spelling"),
        ("a,big,1,yes\n", "no row is in the arm `large`; the file has `big`"),
        ("a,large,1,yes\n", "no candidate"),
        ("a,large,6e8,yes\nb,large,6e8,yes\n", "limit of $1 billion"),
    ] {
        let message = refusal(format!("{HEADER}{rows}"), "");
        assert!(message.contains(cause), "{cause}: {message}");
    }
    assert!(refusal("task,arm,price,success\n", "").contains("no column `cost_usd`"));
    assert!(refusal("task,arm,cost_usd,success,Success\n", "").contains("twice"));
    assert!(refusal(b"PK\x03\x04\xff\x00", "").contains("must be CSV"));
}

#[test]
fn a_bad_flag_is_named() {
    for (flags, cause) in [
        ("--margin 5", "`--margin`"),
        ("--min-saving 20", "`--min-saving`"),
        ("--candidate tiny", "the arm `tiny`"),
        ("--candidate large", "is control"),
        ("--unit user", "no column `user`"),
        ("--require yes", "`adopt`"),
    ] {
        let message = refusal(paired(2), flags);
        assert!(message.contains(cause), "{cause}: {message}");
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let arms =
        |count: u32| (0..count).fold(paired(1), |csv, arm| format!("{csv}t0,arm{arm},1,1\n"));
    assert!(refusal(arms(16), "").contains("at most 16 candidates"));
    assert!(refusal(arms(99), "").contains("limit of 100 arms"));
    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len((512 << 20) + 1).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_holdgate"))
        .args(["analyze", "--control=a", "--margin=0.1", "--min-saving=0"])
        .arg(huge.path())
        .output()
        .unwrap();
    assert!(String::from_utf8(output.stderr).unwrap().contains("limit of 512 MiB"));
}

#[test]
fn partial_overlap_is_incomplete_and_nothing_is_trimmed() {
    let report = report(paired(200).replace("t0,small,0.125,false\n", ""), "");
    assert_eq!([&report["verdict"], &report["reason"]], ["incomplete", "partial_overlap"]);
    assert_eq!([&report["arms"]["large"]["units"], &report["arms"]["small"]["units"]], [200, 199]);
    assert!(report["notes"][0].as_str().unwrap().contains("row 2."));
}

#[test]
fn an_empty_cost_is_unpriced_not_free() {
    let report = report(paired(200).replace("small,0.5,", "small,,"), "");
    assert_eq!([&report["verdict"], &report["reason"]], ["incomplete", "unpriced_calls"]);
    assert_eq!(report["arms"]["small"]["unpriced_calls"], 50);
    assert_eq!(report["arms"]["small"]["cost"], Value::Null);
}

#[test]
fn empty_outcomes_count_as_the_flag_says() {
    let csv = paired(200).replace("false", "");
    assert_eq!(report(&csv, "")["reason"], "missing_outcomes");
    assert_near(
        &report(&csv, "--missing-outcome failure")["arms"]["small"]["quality"]["diff"],
        -0.02,
    );
}

#[test]
fn scores_count_as_fractions() {
    let report = report(paired(200).replace("true", "0.75").replace("false", "25%"), "");
    assert_eq!(report["arms"]["large"]["successes"], 130);
    assert_near(&report["arms"]["small"]["quality"]["diff"], -0.01);
}

#[test]
fn users_are_units_only_when_asked() {
    let csv = with_column(&independent(600), "user", |row| format!("u{}-{}", row / 20, row % 2));
    let (by_job, by_user) = (report(&csv, ""), report(&csv, "--unit user"));
    assert!(by_job["notes"][0].as_str().unwrap().contains("--unit user"));
    assert_eq!([&by_user["arms"]["small"]["units"], &by_user["arms"]["small"]["jobs"]], [60, 600]);
    assert_eq!([&by_job["verdict"], &by_user["verdict"]], ["adopt", "insufficient_evidence"]);

    let shared = |csv: &str| with_column(csv, "user", |row| format!("u{}", row / 4));
    assert_eq!(report(shared(&paired(200)), "--unit user")["arms"]["small"]["units"], 100);
    assert!(refusal(shared(&independent(9)), "--unit user").contains("one user in two arms"));
    let disputed = with_column(&paired(9), "user", |row| format!("u{row}"));
    assert!(refusal(disputed, "--unit user").contains("one task to two users"));
}

#[test]
fn a_judge_never_decides_alone_nor_beside_full_labels() {
    let alone = report(paired(200).replace("success", "judge"), "--missing-outcome success");
    assert_eq!([&alone["verdict"], &alone["reason"]], ["incomplete", "judge_not_audited"]);
    assert_eq!(alone["labels_needed"], 40);
    let beside = report(with_column(&paired(200), "judge", |row| (row % 2).to_string()), "");
    assert_eq!(beside["arms"], report(paired(200), "")["arms"]);
    assert!(beside["notes"][0].as_str().unwrap().contains("`judge`"));
}

/// Both arms on the same tasks. `large` succeeds on 8 in 10 and `small` on `tenths`, but the judge
/// passes 8 in 10 of both. `audited` is given the task and the judge's label.
fn judged(tasks: u32, tenths: u32, audited: impl Fn(u32, bool) -> bool) -> String {
    (0..tasks).fold("task,arm,cost_usd,success,judge\n".into(), |mut csv, task| {
        let judge = task % 10 < 8;
        for (arm, cost, tenths) in [("large", 0.5, 8), ("small", 0.125, tenths)] {
            let success = audited(task, judge).then(|| (task % 10 < tenths).to_string());
            writeln!(csv, "t{task},{arm},{cost},{},{judge}", success.unwrap_or_default()).unwrap();
        }
        csv
    })
}

fn a_quarter(task: u32, _judge: bool) -> bool {
    task % 40 < 10
}

#[test]
fn audited_rows_correct_a_judge_that_flatters() {
    let csv = judged(2000, 6, a_quarter);
    let corrected = report(&csv, "");
    assert_eq!([&corrected["verdict"], &corrected["label"]], ["reject_quality", "measured"]);
    let small = &corrected["arms"]["small"];
    assert_near(&small["success_rate"], 0.6);
    assert_near(&small["judge"]["judged_rate"], 0.8);
    assert_near(&small["judge"]["net_bias"], 0.2);
    assert_eq!(small["judge"]["audited"], 500);
    let text = String::from_utf8(run(&csv, "").stdout).unwrap();
    for part in ["+20.0 points", "25.0% of rows", "takes paired arms as independent"] {
        assert!(text.contains(part), "{part}: {text}");
    }
    let apart = report(csv.replace(",small", "b,small"), "");
    assert_eq!(apart["arms"]["small"]["quality"], small["quality"]);
    let trusted = report(&csv, "--trust-judge");
    assert_eq!([&trusted["verdict"], &trusted["label"]], ["adopt", "estimate"]);
}

#[test]
fn a_good_candidate_is_adopted_once_enough_rows_are_audited() {
    let few = report(judged(40, 8, a_quarter), "");
    assert_eq!(few["reason"], "too_few_outcomes");
    assert!(few["labels_needed"].as_u64().unwrap() >= 20);
    assert_eq!(report(judged(2000, 8, a_quarter), "")["verdict"], "adopt");
}

#[test]
fn checking_only_what_the_judge_passed_or_failed_is_no_audit() {
    for checked in [true, false] {
        let report = report(judged(2000, 8, |task, judge| task % 20 < 10 && judge == checked), "");
        assert_eq!([&report["verdict"], &report["reason"]], ["incomplete", "audit_not_random"]);
    }
}

#[test]
fn a_capped_control_run_succeeds_whatever_the_auditor_says() {
    let capped = report(judged(400, 8, a_quarter), "--max-job-cost 0.5");
    assert_near(&capped["arms"]["large"]["success_rate"], 1.0);
    assert_near(&capped["arms"]["small"]["success_rate"], 0.8);
}

#[test]
fn a_judge_that_cannot_be_used_is_refused() {
    assert!(refusal(paired(50), "--trust-judge").contains("needs labels in a column `judge`"));
    let by_user = with_column(&judged(50, 8, a_quarter), "user", |row| (row / 4).to_string());
    assert!(refusal(&by_user, "--unit user").contains("cannot go with `--unit user`"));
    assert_eq!(report(&by_user, "--unit user --trust-judge")["label"], "estimate");
    let unreadable = with_column(&paired(5), "judge", |_| "maybe".into());
    assert!(refusal(unreadable, "").contains("row 2, column `judge`"));
}

#[test]
fn several_candidates_share_alpha_and_have_a_frontier() {
    let csv =
        (0..200).fold(paired(200), |csv, task| format!("{csv}t{task},poor,0.9,{}\n", task % 2));
    let (all, one) = (report(&csv, ""), report(&csv, "--candidate small"));
    assert_eq!([&all["winner"], &all["arms"]["poor"]["verdict"]], ["small", "reject_quality"]);
    assert_eq!(all["frontier"], json!(["small", "large"]));
    assert_eq!(one["arms"], report(paired(200), "")["arms"]);
    assert_eq!(one["notes"], json!(["Rows of other arms are left out: `poor`."]));
    let lower = |report: &Value| report["arms"]["small"]["quality"]["lower"].as_f64().unwrap();
    assert!(lower(&all) < lower(&one));
}

#[test]
fn an_uneven_split_must_be_stated() {
    let csv = (0..2400)
        .fold(independent(600), |csv, task| format!("{csv}x{task},large,1,{}\n", task % 5 > 0));
    assert_eq!(report(&csv, "")["reason"], "sample_ratio_mismatch");
    assert_eq!(report(&csv, "--share 0.17")["verdict"], "adopt");
}

#[test]
fn capped_control_runs_count_as_successes() {
    let large = &report(paired(200), "--max-job-cost 2")["arms"]["large"];
    assert_eq!([&large["capped"], &large["successes"]], [50, 170]);
}

#[test]
fn demo_data_keeps_its_label() {
    assert_eq!(report(format!("# synthetic data\n{}", paired(9)), "")["label"], "synthetic");
}
