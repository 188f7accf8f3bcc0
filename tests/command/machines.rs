//! The catalogue sizes itself from the machine, so its expectations hold on other GPUs and hosts.

use crate::common::{Sandbox, committed, number};

fn assert_catalogue_passes(sandbox: &Sandbox, gpu: &str) {
    let rows = sandbox.rows(&format!("run --all --backend model --gpu {gpu} --check"));
    let predicted = rows.iter().filter(|row| row["status"] == "ok").count();
    assert!(predicted > 150, "{gpu}: {predicted} cases");
}

/// The H100 beside a host that takes this many nanoseconds for a launch, and for all else in proportion.
fn h100_beside_host(launch: i64) -> String {
    let mut profile: toml::Table = committed("profiles/h100.toml").parse().unwrap();
    let costs = profile["host_ns"].as_table_mut().unwrap();
    let usual = costs["launch"].as_integer().unwrap();
    for (_, cost) in costs.iter_mut() {
        *cost = (cost.as_integer().unwrap() * launch / usual).into();
    }
    profile.to_string()
}

#[test]
fn the_catalogue_passes_on_every_shipped_profile() {
    for gpu in ["h100", "h200", "t4", "a100", "l40s", "rtx4090"] {
        assert_catalogue_passes(&Sandbox::new(), gpu);
    }
}

#[test]
fn the_catalogue_passes_on_the_slowest_host_of_each_scale() {
    for launch in [7000, 14_000] {
        let sandbox = Sandbox::new();
        sandbox.write("host.toml", h100_beside_host(launch));
        assert_catalogue_passes(&sandbox, "host.toml");
    }
}

#[test]
fn a_label_of_launch_gaps_says_how_long_its_kernels_ran() {
    let rows = Sandbox::new().rows("run launch_gaps --backend model --set length=5us");
    for row in rows.iter().filter(|row| row["variant"] != "fused") {
        assert!((number(row, "kernel_us") - 5.0).abs() < 0.5, "{row:?}");
    }
}
