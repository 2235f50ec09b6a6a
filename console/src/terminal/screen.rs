//! Text on its way to a terminal. There is no way in that does not make it safe.

use comfy_table::{CellAlignment, Table, presets};

use crate::text::{safe, safe_lines};

#[derive(Default)]
pub(super) struct Screen(String);

impl Screen {
    pub(super) fn of(line: impl AsRef<str>) -> Self {
        let mut screen = Self::default();
        screen.line(line);
        screen
    }

    pub(super) fn line(&mut self, text: impl AsRef<str>) -> &mut Self {
        self.push(&safe(text.as_ref()))
    }

    /// An empty line, unless there is nothing above it.
    pub(super) fn gap(&mut self) -> &mut Self {
        if self.0.is_empty() { self } else { self.push("") }
    }

    /// Text of several lines.
    pub(super) fn block(&mut self, text: &str) -> &mut Self {
        self.push(&safe_lines(text))
    }

    /// A column whose heading starts with `>` is aligned to the right.
    pub(super) fn table<const WIDTH: usize>(
        &mut self,
        headings: [&str; WIDTH],
        rows: impl IntoIterator<Item = [String; WIDTH]>,
    ) -> &mut Self {
        let mut table = Table::new();
        table.load_style(presets::NOTHING);
        if headings.iter().any(|heading| !heading.is_empty()) {
            table
                .set_header(headings.map(|heading| heading.trim_start_matches('>').to_uppercase()));
        }
        table.add_rows(rows.into_iter().map(|row| row.map(|cell| safe(&cell))));
        for (column, heading) in table.column_iter_mut().zip(headings) {
            column.set_padding((0, 2));
            if heading.starts_with('>') {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        self.push(&table.trim_fmt())
    }

    pub(super) fn into_text(self) -> String {
        self.0
    }

    fn push(&mut self, text: &str) -> &mut Self {
        self.0.extend([text, "\n"]);
        self
    }
}
