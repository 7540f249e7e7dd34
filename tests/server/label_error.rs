//! `holdgate label-error`.

use crate::harness::{Holdgate, text};

async fn printed(folder: &Holdgate, flags: &str) -> (Option<i32>, String) {
    let output = folder.run(&format!("label-error {flags}")).await;
    (output.status.code(), text(&[output.stdout, output.stderr].concat()))
}

#[tokio::test]
async fn flags_give_the_documented_figures_or_say_what_is_wrong() {
    let folder = Holdgate::new("", &[]);
    for (flags, status, expected) in [
        ("--rate 0.7 --net-bias -0.1", 0, "16.67% too high"),
        ("--rate 0.7 --net-bias 0.07", 0, "9.09% too low"),
        ("--rate 0.7 --slack 0.1", 0, "6.36% is tolerable"),
        ("--judged-rate 0.69 --sensitivity 0.9 --specificity 0.8", 0, "70.00%"),
        ("--net-value 1 --max-value 10", 0, "10.00%"),
        ("--judged-rate 0.5 --sensitivity 0.5 --specificity 0.5", 2, "coin flip"),
        ("--rate 70 --slack 0.1", 2, "at most 1"),
        ("--rate 0.7", 2, "--slack"),
    ] {
        let (code, output) = printed(&folder, flags).await;
        assert!(code == Some(status) && output.contains(expected), "{flags}: {output}");
    }
    let json = folder.run_json("label-error --rate 0.7 --slack 0.1 --disagreement 0.3").await;
    assert_eq!(json["labels_needed"], 1139);
    assert!((json["sufficient_agreement"].as_f64().unwrap() - 0.9364).abs() < 1e-4);
}

#[tokio::test]
async fn a_file_gives_the_net_bias_and_the_corrected_rate() {
    let folder = Holdgate::new("", &[]);
    let rows = [("1,1\n", 70), ("yes,no\n", 10), ("0,0\n", 20), ("1,\n", 720), ("0,\n", 180)];
    folder.write(
        "labels.csv",
        format!("judge,success\n{}", rows.map(|(row, times)| row.repeat(times)).concat()),
    );
    let (_, output) = printed(&folder, "labels.csv --slack 0.1").await;
    for expected in
        ["+10.0 points [+3.6, +16.4]", "passed 80.0% of 1,000", "70.0% [63.6, 76.4]", "380 labels"]
    {
        assert!(output.contains(expected), "{output}");
    }
    folder.write("labels.csv", "judge,success\n1,1\nmaybe,1\n");
    assert!(printed(&folder, "labels.csv").await.1.contains("row 3, column `judge`"));
}
