//! Records and comparisons in GitHub's Markdown.

pub mod syntax;

use syntax::escape;

use super::{
    content::{
        advice::Advice,
        comparison::{outline::outline, part::Part},
        source::{self, subtitle},
    },
    document::{self, Block, Detail},
};
use crate::results::{Record, compare::Comparison};

pub fn record(record: &Record) -> String {
    let about = &record.experiment;
    let mut blocks = vec![
        format!("## {}\n", escape(&about.title)),
        format!("{}: {}.\n", escape(&about.name), escape(&subtitle(record))),
    ];
    blocks.extend(document::sections(record, Detail::Full).into_iter().flatten().map(block));
    blocks.extend(source::brackets([record]).map(Block::Brackets).map(block));
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n")
}

fn block(block: Block<'_>) -> String {
    match block {
        Block::Heading(text) => format!("### {}\n", escape(&text)),
        Block::Answer(text) => format!("**{}**\n", escape(&text)),
        Block::Text(text) | Block::Aside(text) => paragraph(&text),
        Block::Warning(text) => paragraph(&format!("Warning: {text}.")),
        Block::Brackets(meaning) => paragraph(&format!("In brackets: {meaning}.")),
        Block::Table(table, _) => syntax::table(&table),
        Block::Fixes(chart) | Block::Path(chart) => {
            format!("{}\n{}", paragraph(&format!("{}.", chart.caption)), syntax::table(&chart.table))
        }
        Block::Remarks(remarks) => syntax::list(&remarks),
        Block::Advice(number, advice, _) => list_item(&format!("{number}. {}", advice.title), &advice),
        Block::Plots | Block::Ranks(_) => String::new(),
        Block::Cases(panels) => {
            let mut list = String::new();
            for panel in &panels {
                for advice in &panel.advice {
                    list += &list_item(&format!("{}: {}", panel.label, advice.title), advice);
                }
            }
            list
        }
    }
}

fn list_item(title: &str, advice: &Advice<'_>) -> String {
    let mut item = format!("- **{}**\n", escape(title));
    for line in &advice.lines {
        item += &format!("  - {}: {}\n", line.label, escape(&line.text));
    }
    item
}

fn paragraph(text: &str) -> String {
    format!("{}\n", escape(text))
}

pub fn comparison(comparison: &Comparison<'_>) -> String {
    let mut blocks = Vec::new();
    for part in outline(comparison) {
        blocks.push(match part {
            Part::Heading(text) => format!("### {text}\n"),
            Part::Answer(text) => block(Block::Answer(text)),
            Part::Paragraph(text) => format!("{}\n", escape(&text)),
            Part::List(items) => syntax::list(&items),
            Part::Table(table) | Part::Cases(table) => syntax::table(&table),
        });
    }
    blocks.join("\n")
}
