//! Job costs taken from a file, for tails that no formula describes.

use std::error::Error;

/// Each line holds what one task cost on control and on the candidate. Both columns come back
/// scaled to a mean of 1, so that a scenario sets the true saving.
pub(crate) fn costs(text: &str) -> Result<Vec<[f64; 2]>, Box<dyn Error>> {
    let mut tasks = Vec::new();
    for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
        let task = line.split_once(',').and_then(|(left, right)| Some([cost(left)?, cost(right)?]));
        tasks.push(task.ok_or(format!("line {number} is not two costs, such as `0.31,0.04`"))?);
    }
    let totals = [0, 1].map(|side| tasks.iter().map(|task| task[side]).sum::<f64>());
    if totals.contains(&0.0) {
        return Err("each column needs a cost above 0".into());
    }
    let count = tasks.len() as f64;
    Ok(tasks.iter().map(|task| [0, 1].map(|side| task[side] * count / totals[side])).collect())
}

fn cost(cell: &str) -> Option<f64> {
    cell.trim().parse::<f64>().ok().filter(|cost| (0.0..1e9).contains(cost))
}

#[test]
fn columns_are_scaled_to_a_mean_of_one() {
    assert_eq!(costs("1, 0\r\n\n3,8\n").unwrap(), [[0.5, 0.0], [1.5, 2.0]]);
    for bad in ["", "1,0", "1", "1,-2", "1,2,3", "a,b"] {
        assert!(costs(bad).is_err(), "{bad}");
    }
}
