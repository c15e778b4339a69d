//! Sums up events by name, and prints the sums as a table or in MXNet's JSON.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::platform::printable;

/// Beyond this many names, as when each step has its own, new ones share a row so that memory stays bounded.
const MAX_ROWS: usize = 10_000;
const OTHERS: &str = "(others)";

#[derive(Clone, Copy)]
pub enum Section {
    /// Its values are nanoseconds.
    Time,
    /// Its values are bytes.
    Memory,
    Counter,
}

impl Section {
    const ALL: [Self; 3] = [Self::Time, Self::Memory, Self::Counter];

    /// The section's name, the unit in which it is printed, and how many of its values make that unit.
    fn describe(self) -> (&'static str, &'static str, f64) {
        match self {
            Self::Time => ("Time", " (ms)", 1e6),
            Self::Memory => ("Memory", " (kB)", 1e3),
            Self::Counter => ("Counter", "", 1.0),
        }
    }

    /// A sum of levels means nothing, so only times have a total.
    fn columns(self) -> &'static [SortBy] {
        let all = &[SortBy::Total, SortBy::Min, SortBy::Max, SortBy::Avg];
        if matches!(self, Self::Time) { all } else { &all[1..] }
    }
}

#[derive(Clone, Copy)]
pub enum Format {
    Table,
    Json,
}

/// A column. Its name here is its name in the output.
#[derive(Clone, Copy, Debug)]
pub enum SortBy {
    Total,
    Avg,
    Min,
    Max,
    Count,
}

#[derive(Clone, Copy)]
pub struct Order {
    pub by: SortBy,
    pub is_ascending: bool,
}

struct Row {
    count: u64,
    total: f64,
    min: f64,
    max: f64,
}

impl Row {
    fn get(&self, column: SortBy) -> f64 {
        match column {
            SortBy::Total => self.total,
            SortBy::Avg => self.total / self.count as f64,
            SortBy::Min => self.min,
            SortBy::Max => self.max,
            SortBy::Count => self.count as f64,
        }
    }
}

type Rows = BTreeMap<String, Row>;

#[derive(Default)]
pub struct Statistics {
    /// For each section, the rows of each category.
    sections: [BTreeMap<String, Rows>; 3],
    rows: usize,
}

impl Statistics {
    pub fn add(&mut self, section: Section, category: &str, name: &str, value: f64) {
        let categories = &mut self.sections[section as usize];
        if let Some(row) = categories.get_mut(category).and_then(|rows| rows.get_mut(name)) {
            *row = Row {
                count: row.count + 1,
                total: row.total + value,
                min: row.min.min(value),
                max: row.max.max(value),
            };
        } else if self.rows >= MAX_ROWS && (category, name) != (OTHERS, OTHERS) {
            self.add(section, OTHERS, OTHERS, value);
        } else {
            self.rows += 1;
            let row = Row { count: 1, total: value, min: value, max: value };
            categories.entry(category.into()).or_default().insert(name.into(), row);
        }
    }

    pub fn print(&self, format: Format, order: Order) -> String {
        let sections = Section::ALL.into_iter().zip(&self.sections);
        match format {
            Format::Table => {
                let tables = sections.flat_map(|(section, categories)| {
                    categories.iter().map(move |(category, rows)| table(section, category, &sorted(rows, order)))
                });
                tables.collect::<Vec<_>>().join("\n")
            }
            Format::Json => {
                let sections = sections.map(|(section, categories)| {
                    let categories =
                        categories.iter().map(|(name, rows)| (&**name, json(section, &sorted(rows, order))));
                    (section.describe().0, object(categories))
                });
                object(sections.chain([("Unit", r#"{"Time": "ms", "Memory": "kB"}"#.into())]))
            }
        }
    }
}

fn sorted(rows: &Rows, Order { by, is_ascending }: Order) -> Vec<(&str, &Row)> {
    let mut rows: Vec<_> = rows.iter().map(|(name, row)| (&**name, row)).collect();
    let key = |row: &Row| if is_ascending { row.get(by) } else { -row.get(by) };
    rows.sort_by(|a, b| key(a.1).total_cmp(&key(b.1)));
    rows
}

/// A JSON object that keeps the order of its members, whose values are JSON already.
fn object<'a>(members: impl Iterator<Item = (&'a str, String)>) -> String {
    let members: Vec<_> = members.map(|(key, value)| format!("{}: {value}", Value::from(key))).collect();
    format!("{{{}}}", members.join(", "))
}

fn json(section: Section, rows: &[(&str, &Row)]) -> String {
    object(rows.iter().map(|&(name, row)| {
        let value = |&column| format!(r#", "{column:?}": {}"#, row.get(column) / section.describe().2);
        (name, format!(r#"{{"Count": {}{}}}"#, row.count, section.columns().iter().map(value).collect::<String>()))
    }))
}

fn table(section: Section, category: &str, rows: &[(&str, &Row)]) -> String {
    let ((_, unit, scale), columns) = (section.describe(), section.columns());
    let width = rows.iter().map(|row| printable(row.0).chars().count() + 2).fold(36, usize::max).min(80);
    let line = |name: &str, count: &str, cell: &dyn Fn(SortBy) -> String| {
        let cells: String = columns.iter().map(|&column| format!(" {:>13}", cell(column))).collect();
        format!("{:<width$} {count:>9}{cells}\n", printable(name))
    };
    let title = if matches!(section, Section::Counter) { format!("{category}, counters") } else { category.into() };
    let heading = line(&title, "Count", &|column| format!("{column:?}{unit}"));
    let row = |&(name, row): &(&str, &Row)| {
        line(&format!("  {name}"), &row.count.to_string(), &|column| format!("{:.4}", row.get(column) / scale))
    };
    heading + &rows.iter().map(row).collect::<String>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_beyond_the_limit_share_one_row_of_statistics() {
        let mut statistics = Statistics::default();
        (0..MAX_ROWS + 5).for_each(|step| statistics.add(Section::Time, "engine", &format!("step {step}"), 2e6));
        statistics.add(Section::Time, "engine", "step 0", 4e6);
        let order = Order { by: SortBy::Count, is_ascending: false };
        let time = &serde_json::from_str::<Value>(&statistics.print(Format::Json, order)).unwrap()["Time"];
        assert_eq!(time["engine"].as_object().unwrap().len(), MAX_ROWS);
        assert_eq!(time["engine"]["step 0"], serde_json::json!({"Count": 2, "Total": 6, "Min": 2, "Max": 4, "Avg": 3}));
        assert_eq!(time[OTHERS][OTHERS]["Count"], 5);
    }
}
