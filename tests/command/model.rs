//! How well the model predicts the committed measurements.

use crate::common::{Sandbox, committed, number, repository};

/// The figures and misses, as `docs/model.md` gives them. `BLESS=1` writes them there.
#[test]
fn the_model_agrees_with_the_measurements_and_the_docs_say_how_well() {
    let sandbox = Sandbox::new().linking("results");
    let (mut cases, mut verdicts, mut spans, mut misses) = (0.0, 0.0, 0.0, String::new());
    for gpu in ["h100", "h200"] {
        let measured = sandbox.rows(&format!("show results/{gpu}"));
        let predicted = sandbox.rows(&format!("run --all --backend model --gpu {gpu}"));
        assert_eq!(measured.len(), predicted.len());
        for real in &measured {
            let model = predicted
                .iter()
                .find(|row| ["experiment", "variant", "params"].iter().all(|key| row[*key] == real[*key]))
                .unwrap();
            let error = number(model, "span_us") / number(real, "span_us") - 1.0;
            let (same_verdict, near) = (model["verdict"] == real["verdict"], error.abs() <= 0.05);
            (cases, verdicts, spans) =
                (cases + 1.0, verdicts + f64::from(same_verdict), spans + f64::from(near));
            if !(same_verdict && near) {
                let case = format!("{} {} {}", real["experiment"], real["variant"], real["params"]);
                let line = [
                    gpu,
                    case.trim(),
                    &real["verdict"],
                    &model["verdict"],
                    &format!("{:+.1}%", 100.0 * error),
                ]
                .join(" | ");
                misses += &format!("| {line} |\n");
            }
        }
    }
    let text = format!(
        "Of {cases} cases, the model gives the measured verdict in {verdicts} ({:.1}%) and the span within 5% in {spans} ({:.1}%).\n\n\
         | GPU | Case | Measured | Predicted | Predicted span |\n| --- | --- | --- | --- | --: |\n{misses}",
        100.0 * verdicts / cases,
        100.0 * spans / cases
    );
    assert!(verdicts >= 0.95 * cases && spans >= 0.90 * cases, "{text}");

    let page = committed("docs/model.md");
    let (before, rest) = page.split_once("<!-- accuracy -->\n").unwrap();
    let (written, after) = rest.split_once("<!-- /accuracy -->").unwrap();
    if std::env::var_os("BLESS").is_some() {
        let page = format!("{before}<!-- accuracy -->\n{text}<!-- /accuracy -->{after}");
        return std::fs::write(repository("docs/model.md"), page).unwrap();
    }
    assert_eq!(written, text);
}
