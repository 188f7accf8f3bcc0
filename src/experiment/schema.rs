//! A JSON schema of experiment files, for editors.

use serde_json::{Map, Value, json};

use super::{
    expect,
    keys::{self, Key, Kind},
    steps,
};
use crate::{base::keyword::Keyword, plan::Scalar, stats::Metric};

pub fn schema() -> Value {
    let steps: Vec<Value> = steps::verbs().map(|verb| table(&verb.keys())).collect();
    let mut root = table(keys::EXPERIMENT);
    root["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    root["title"] = json!("concbench experiment");
    root["definitions"] = json!({ "step": { "oneOf": steps }, "expectation": table(&expect::keys()) });
    root
}

fn table(keys: &[Key]) -> Value {
    let mut properties = Map::new();
    for key in keys {
        let mut property = describe(key.kind);
        property["description"] = json!(key.about);
        properties.insert(key.name.to_owned(), property);
    }
    let required: Vec<&str> = keys.iter().filter(|key| key.is_required).map(|key| key.name).collect();
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}

fn describe(kind: Kind) -> Value {
    let scalar = json!({ "type": ["string", "number", "boolean"] });
    match kind {
        Kind::Scalar => scalar,
        Kind::Text => json!({ "type": "string" }),
        Kind::Texts => list(describe(Kind::Text)),
        Kind::Dimensions => {
            json!({ "anyOf": [scalar, { "type": "array", "items": scalar, "minItems": 1, "maxItems": 3 }] })
        }
        Kind::Arguments => {
            let types = json!({ "enum": Vec::from_iter(Scalar::words()) });
            let value = json!({ "type": "object", "propertyNames": types, "additionalProperties": scalar, "minProperties": 1, "maxProperties": 1 });
            list(json!({ "anyOf": [describe(Kind::Text), value] }))
        }
        Kind::Metrics => list(json!({ "enum": Vec::from_iter(Metric::words()) })),
        Kind::Steps => list(json!({ "$ref": "#/definitions/step" })),
        Kind::Params => map(scalar),
        Kind::Variables => {
            json!({ "type": "object", "patternProperties": { "^CUDA_": scalar }, "additionalProperties": false })
        }
        Kind::Sweep => map(list(scalar)),
        Kind::Expectations => {
            let expectation = json!({ "$ref": "#/definitions/expectation" });
            json!({ "anyOf": [expectation, list(expectation.clone())] })
        }
        Kind::NamedTables(keys) => map(table(keys)),
        Kind::Tables(keys) => list(table(keys)),
        Kind::ScalarOrTable(keys) => json!({ "anyOf": [scalar, table(keys)] }),
    }
}

fn list(items: Value) -> Value {
    json!({ "type": "array", "items": items })
}

fn map(values: Value) -> Value {
    json!({ "type": "object", "additionalProperties": values })
}
