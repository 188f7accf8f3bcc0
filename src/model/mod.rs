use crate::{device::Limits, error::Result, outcome::*, plan::Plan};
pub struct Profile {
    pub name: String,
    pub limits: Limits,
}
impl Profile {
    pub const DEFAULT: &str = "h100";
    pub fn find(_: &std::path::Path) -> Result<Self> {
        Ok(Self {
            name: "x".into(),
            limits: Limits {
                capability: 90,
                sms: 132,
                threads_per_sm: 2048,
                blocks_per_sm: 32,
                registers_per_sm: 65536,
                shared_per_sm: 228 * 1024,
                shared_per_block: 227 * 1024,
                top_priority: -5,
            },
        })
    }
    pub fn predict(&self, _: &Plan) -> Outcome {
        Err(Stop::Skipped("no model".into()))
    }
}
