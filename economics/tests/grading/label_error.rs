use holdgate_economics::Audit;
use holdgate_economics::label_error::*;

fn percent(share: f64) -> String {
    format!("{:.2}", 100.0 * share.abs())
}

#[test]
fn wrong_rejections_inflate_by_their_share_of_what_is_left() {
    assert_eq!(
        [(0.7, 0.1), (0.1, 0.05)].map(|(r, e)| percent(inflation(r, e).unwrap())),
        ["16.67", "100.00"]
    );
    assert_eq!(inflation(0.1, 0.1), None);
}

#[test]
fn net_bias_moves_the_figure_and_agreement_does_not() {
    for (accepts, rejects, agreement, moved) in [
        (15, 15, "70.00", "0.00"),
        (7, 0, "93.00", "9.09"),
        (15, 0, "85.00", "17.65"),
        (0, 15, "85.00", "27.27"),
    ] {
        let mut audit = Audit::default();
        (0..70).for_each(|nth| audit.add(0, nth >= rejects, true, Some(true)));
        (0..30).for_each(|nth| audit.add(0, nth < accepts, true, Some(false)));
        let error = audit.error().unwrap();
        assert_eq!(percent(1.0 - error.disagreement.unwrap()), agreement);
        assert_eq!(percent(inflation(0.7, -error.net_bias.unwrap().value).unwrap()), moved);
        assert_eq!(percent(error.corrected_rate.unwrap().value), "70.00");
    }
}

#[test]
fn slack_gives_the_tolerable_bias_and_the_labels_to_measure_it() {
    for (rate, slack, bias, agreement) in
        [(0.7, 0.1, "6.36", "93.64"), (0.62, 0.08, "4.59", "95.41")]
    {
        let tolerable = tolerable_net_bias(rate, slack);
        assert_eq!([percent(tolerable), percent(1.0 - tolerable)], [bias, agreement]);
    }
    for (rate, disagreement, labels) in
        [(0.7, 0.15, 570), (0.7, 0.3, 1139), (0.5, 0.15, 1116), (0.2, 0.15, 6973)]
    {
        assert_eq!(labels_needed(tolerable_net_bias(rate, 0.1), disagreement), Some(labels));
    }
    assert_eq!(labels_needed(0.0, 0.15), None);
    assert_eq!(percent(standard_error(0.1, 0.17, 100.0)), "4.00");
    assert_eq!([1.0, 0.05].map(|net| percent(bias_that_flips_value(net, 10.0))), ["10.00", "0.50"]);
}

#[test]
fn sensitivity_and_specificity_give_the_true_rate() {
    for (judged, sensitivity, specificity, truth) in [
        (0.69, 0.9, 0.8, "70.00"),
        (0.21, 0.85, 0.95, "20.00"),
        (0.625, 0.95, 0.7, "50.00"),
        (0.17, 0.8, 0.9, "10.00"),
    ] {
        assert_eq!(percent(true_rate(judged, sensitivity, specificity).unwrap()), truth);
    }
    assert_eq!(true_rate(0.5, 0.55, 0.5), None);
}
