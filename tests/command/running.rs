use crate::common::{
    Ran, Sandbox, assert_fits_a_terminal, assert_has, column, committed, number, start, unwrapped,
};

#[test]
fn with_no_gpu_the_first_command_predicts_and_explains() {
    let sandbox = Sandbox::new();
    let ran = sandbox
        .run("run pageable_memcpy --out out")
        .exits(0)
        .says("no GPU")
        .says("pageable_copy")
        .says("████");
    assert_has(
        &ran.out,
        &["busy on s1 (line 11) was submitted 2.0", "pinned is predicted to be 2.00× as fast"],
    );
    let verdicts: Vec<_> = ran.out.lines().filter(|line| line.contains("concurrent  ")).collect();
    assert!(!verdicts.is_empty() && verdicts.iter().all(|line| line.contains("predicted")), "{}", ran.out);
    assert_eq!(sandbox.run("show out").exits(0).out, ran.out);
    for format in ["csv", "json", "markdown"] {
        assert!(
            sandbox.run(&format!("show out --format {format}")).exits(0).out.matches("predicted").count()
                >= 4
        );
    }
    let rows = sandbox.rows("show out");
    assert!(
        ["overlap_lo", "overlap_hi", "speedup_lo", "speedup_hi", "trials"]
            .iter()
            .all(|name| column(&rows, name) == [""; 4])
    );
}

#[test]
fn with_no_gpu_nothing_passes_for_measured() {
    let sandbox = Sandbox::new();
    for arguments in
        ["run pageable_memcpy --check", "run pageable_memcpy --backend gpu", "calibrate", "doctor"]
    {
        sandbox.run(arguments).exits(3).says("no GPU");
    }
}

#[test]
fn tables_fit_100_columns_and_have_no_colour() {
    let sandbox = Sandbox::new().linking("results");
    for arguments in ["run --all", "show results", "list", "run --help"] {
        let ran =
            Ran::of(sandbox.command(arguments).env("NO_COLOR", "1").env("CLICOLOR_FORCE", "1")).exits(0);
        assert_fits_a_terminal(&ran.out);
        assert!(!ran.out.contains('\x1b'), "{arguments}");
    }
}

#[test]
fn the_csv_keeps_its_columns() {
    let ran = Sandbox::new().run("run default_stream --format csv").exits(0);
    let released = "experiment variant params origin device status verdict cause trials agreeing kernels copies span_us span_us_lo \
                    span_us_hi busy_us overlap overlap_lo overlap_hi speedup speedup_lo speedup_hi slowdown peak gap_us kernel_us \
                    launch_us host_held_us longest_wait_us gb_per_s sms_used least_share jobs_per_s job_median_us job_p99_us \
                    busy_share instrument_cost reason warnings";
    assert!(ran.out.starts_with(&released.replace(' ', ",")));
}

#[test]
fn set_overrides_params_and_sweeps() {
    let sandbox = Sandbox::new();
    let rows = sandbox.rows("run pageable_memcpy --set duration=5ms --set memory=pinned");
    assert!((5000.0..5050.0).contains(&number(&rows[0], "span_us")));
    let rows = sandbox.rows("run oversubscribed_grid --set waves=0.5,3");
    assert_eq!(column(&rows, "params"), ["waves=0.5", "waves=0.5", "waves=3", "waves=3"]);
    sandbox.run("run pageable_memcpy --set duratoin=5ms").exits(2).says("did you mean `duration`");
    sandbox.run("run pageable_memcpy --set duration=5").exits(2).says("no unit");
}

#[test]
fn jobs_are_counted_and_timed() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "e.toml",
        "title = 't'\nkernels.k = { kind = 'busy_sleep', duration = '30ms' }\n\
         steps = [{ repeat = 5, steps = [{ job = 2, steps = [{ host_work = '10ms' }, { launch = 'k' }, { sync = 'device' }] }] }]",
    );
    let row = &sandbox.rows("run e.toml")[0];
    for (name, wanted) in
        [("jobs_per_s", 50.0), ("job_median_us", 40e3), ("job_p99_us", 40e3), ("busy_share", 0.75)]
    {
        assert!((number(row, name) / wanted - 1.0).abs() < 0.01, "{name}: {row:?}");
    }
}

#[test]
fn list_finds_experiments_by_symptom_and_api() {
    let sandbox = Sandbox::new();
    for (word, name) in [
        ("cudaFree", "implicit_sync"),
        ("pin_memory", "pageable_"),
        (".item()", "launch_blocking"),
        ("MPS", "mps "),
    ] {
        assert!(sandbox.run(&format!("list {word}")).exits(0).out.starts_with(name), "{word}");
    }
    sandbox.write("mine.toml", sandbox.run("list mps --text").exits(0).out);
    sandbox.run("validate mine.toml").exits(0).says("4 cases");
    sandbox.run("run pagable_memcpy").exits(2).says("did you mean `pageable_memcpy`");
}

#[test]
fn the_model_skips_what_it_does_not_know() {
    let sandbox = Sandbox::new();
    sandbox.write("e.toml", "title = 't'\nsteps = [{ memset = 1 }]\nenv.CUDA_AUTO_BOOST = 0");
    sandbox.run("run e.toml").exits(3).says("the model does not know what CUDA_AUTO_BOOST does");
}

#[test]
fn a_profile_file_drives_the_model() {
    let sandbox = Sandbox::new();
    let profile = committed("profiles/h100.toml");
    sandbox.write("small.toml", profile.replace("sms = 132", "sms = 66"));
    sandbox.write("none.toml", profile.replace("sms = 132", "sms = 0"));
    sandbox.write("e.toml", "title = 't'\nsteps = [{ launch = 'k' }]\nkernels.k = { kind = 'occupancy', duration = '1ms', threads = 1024, blocks = 264 }");
    assert_eq!((number(&sandbox.rows("run e.toml --gpu small.toml")[0], "span_us") / 1e3).round(), 2.0);
    sandbox.run("run e.toml --gpu none.toml").exits(2).says("limits.sms");
    sandbox.run("run e.toml --gpu h300").exits(2).says("h100, h200");
}

#[test]
fn a_closed_pipe_is_no_error_and_a_full_one_is() {
    let sandbox = Sandbox::new();
    let mut child = start(&mut sandbox.command("run --all"));
    drop(child.stdout.take());
    Ran::from(child).exits(0);
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    Ran::of(sandbox.command("list").stdout(full)).exits(3).says("cannot write");
}

#[test]
fn completions_schema_and_examples() {
    let sandbox = Sandbox::new();
    for shell in ["bash", "zsh", "fish"] {
        sandbox.run(&format!("completions {shell}")).exits(0).says("allow-skipped");
    }
    let schema = committed("docs/experiment.schema.json");
    assert_eq!(sandbox.run("schema").exits(0).out, schema, "write it again with `concbench schema`");
    for verb in "run list validate show compare report cite analyze repro doctor calibrate kernel".split(' ')
    {
        sandbox.run(&format!("{verb} --help")).exits(0).says(&format!("  concbench {verb}"));
    }
}

#[test]
fn the_docs_name_every_key_and_metric() {
    let docs = committed("docs/format.md") + &committed("docs/method.md");
    let mut pending =
        vec![serde_json::from_str::<serde_json::Value>(&committed("docs/experiment.schema.json")).unwrap()];
    assert!(pending[0]["properties"]["steps"].is_object(), "the schema has its keys elsewhere");
    while let Some(value) = pending.pop() {
        for key in value["properties"].as_object().into_iter().flat_map(|keys| keys.keys()) {
            assert!(
                [format!("`{key}`"), format!("[{key}"), format!("{key} = ")]
                    .iter()
                    .any(|form| docs.contains(form)),
                "{key}"
            );
        }
        pending.extend(
            value
                .as_object()
                .into_iter()
                .flat_map(|map| map.values())
                .chain(value.as_array().into_iter().flatten())
                .cloned(),
        );
    }
}

#[test]
fn the_manuals_example_does_what_it_expects() {
    let page = committed("docs/writing.md");
    let sandbox = Sandbox::new();
    sandbox.write("free.toml", page.split("```toml").nth(1).unwrap().split("```").next().unwrap());
    assert_eq!(sandbox.rows("run free.toml --check --backend model").len(), 4);
    assert_eq!(sandbox.rows("run free.toml --set fill=0.75")[1]["verdict"], "contended");
}

#[test]
fn a_graphs_branch_is_not_the_stream_of_its_name() {
    let sandbox = Sandbox::new();
    let outcome = |steps: &str| {
        let rest = "streams = { a = {}, b = {} }\nkernels.k = { kind = 'busy_sleep', duration = '2ms' }";
        sandbox.write("e.toml", format!("title = 't'\nsteps = [{steps}]\n{rest}"));
        let row = sandbox.rows("run e.toml").remove(0);
        format!("{} {}", row["verdict"], row["cause"])
    };
    let branch = "{ graph = 'b', steps = [{ launch = 'k', stream = 'a' }] }";
    assert_eq!(
        outcome(&format!("{{ graph = 'a', steps = [{{ launch = 'k' }}] }}, {branch}")),
        "concurrent none"
    );
    assert_eq!(outcome(&format!("{branch}, {{ launch = 'k', stream = 'b' }}")), "serialized event_wait");
}

#[test]
fn a_gain_is_quoted_only_by_the_finding_that_explains_it() {
    let sandbox = Sandbox::new();
    let text = |arguments| unwrapped(&sandbox.run(arguments).exits(0).out);
    assert!(
        text("run copy_compute_pipeline --verbose").contains("The variant four_chunks is predicted to be")
    );
    let jobs = text("run many_small_jobs --set fill=0.6 --set kernel_time=2ms --set workers=4 -v");
    let quoting: Vec<&str> = jobs.split(" what ").filter(|block| block.contains("The variant mps")).collect();
    assert!(jobs.contains("[unknown, inferred]"), "the case has a second finding: {jobs}");
    assert!(matches!(quoting[..], [block] if block.contains("[time_slicing, observed]")), "{jobs}");
}

#[test]
fn a_prediction_inherits_the_variables_that_a_measurement_would() {
    let sandbox = Sandbox::new();
    let run = |format: &str| {
        let mut command = sandbox.command(&format!("run pageable_memcpy --format {format}"));
        Ran::of(command.env("CUDA_LAUNCH_BLOCKING", "1")).exits(0)
    };
    run("table").says("inherited CUDA_LAUNCH_BLOCKING=1");
    assert_eq!(column(&run("csv").rows(), "verdict"), ["serialized"; 4]);
}

#[test]
fn a_check_with_no_expectation_does_not_pass() {
    let sandbox = Sandbox::new();
    let text =
        "title = 't'\nsteps = [{ launch = 'k' }]\nkernels.k = { kind = 'busy_sleep', duration = '1ms' }";
    sandbox.write("plain.toml", text);
    let last_line = |targets: &str| {
        let ran = sandbox.run(&format!("run {targets} --backend model --check --out out")).exits(0);
        ran.err.lines().last().unwrap().to_owned()
    };
    sandbox.run("run plain.toml --backend model --check").exits(2).says("has an `expect`");
    assert_eq!(last_line("plain.toml mps"), "note: no case that ran has an `expect` in plain");
    assert!(last_line("mps").starts_with("saved in"));
}

#[test]
fn experiments_beneath_a_folder_are_named() {
    let sandbox = Sandbox::new();
    sandbox.write("mine/top.toml", committed("experiments/pageable_memcpy.toml"));
    sandbox.write("mine/a/b/deep.toml", "broken");
    for verb in ["validate", "run --backend model --check"] {
        sandbox.run(&format!("{verb} mine")).exits(0).says("mine/a/b/deep.toml is left out");
        sandbox.run(&format!("{verb} mine/a")).exits(2).says("mine/a/b/deep.toml is left out");
    }
}
