use serde::Deserialize;

/// Why JSON could not be read as the type asked for. It never holds a value from the JSON.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseError {
    /// The bytes are not text.
    #[error("the body is not UTF-8")]
    NotUtf8,
    /// The text is not JSON.
    #[error("the body is not valid JSON (line {line}, column {column})")]
    Syntax {
        /// The line, from 1.
        line: usize,
        /// The column, from 1.
        column: usize,
    },
    /// A field is missing or has another type.
    #[error("cannot read `{path}`: {problem}")]
    Field {
        /// Where the field is, such as `data.amount`. The whole document is `.`.
        path: String,
        /// What was expected there.
        problem: String,
    },
}

impl ParseError {
    /// The same error, for an object that is the field `parent` of another.
    pub fn inside(mut self, parent: &str) -> Self {
        if let Self::Field { path, .. } = &mut self {
            *path = format!("{parent}.{path}");
        }
        self
    }

    /// Tracking the path is slow, so only a failed parse is repeated with it.
    #[cold]
    pub(super) fn explain<'a, T: Deserialize<'a>>(
        json: &'a str,
        error: &serde_json::Error,
    ) -> Self {
        if let Err(syntax) = serde_json::from_str::<serde::de::IgnoredAny>(json) {
            return Self::Syntax { line: syntax.line(), column: syntax.column() };
        }
        let mut deserializer = serde_json::Deserializer::from_str(json);
        let path = serde_path_to_error::deserialize::<_, T>(&mut deserializer)
            .map_or_else(|error| error.path().to_string(), |_| ".".into());

        let message = error.to_string();
        let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
        let named = |prefix| message.strip_prefix(prefix)?.strip_suffix('`');
        let inside =
            |field| if path == "." { String::from(field) } else { format!("{path}.{field}") };
        // Serde's messages quote the value and end with what was expected: keep only that end.
        let (path, problem) = if let Some(field) = named("missing field `") {
            (inside(field), "it is missing".into())
        } else if let Some(field) = named("duplicate field `") {
            (inside(field), "it appears twice".into())
        } else if let Some((_, expected)) = message.rsplit_once(", expected ")
            && (message.starts_with("invalid ") || message.starts_with("unknown "))
        {
            (path, format!("expected {expected}"))
        } else {
            (path, "its value is not valid there".into())
        };
        Self::Field { path: path.escape_debug().collect(), problem }
    }
}
