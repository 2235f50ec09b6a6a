//! Which events are meant. A page's query has the same names as the command line's options.

use clap::{
    Args, Parser,
    builder::{NonEmptyStringValueParser as Text, PossibleValuesParser, TypedValueParser},
};
use jiff::{Span, SpanRelativeTo, Timestamp, civil::DateTime, tz::TimeZone};
use webhook_core::inbox::{EntryId, Filter, Reason, SecretId, State};

#[derive(Parser, Default, PartialEq)]
#[command(about = None, long_about = None)]
pub(crate) struct Selection {
    /// Events' numbers in the inbox
    #[arg(value_name = "ID", conflicts_with = "filters")]
    pub(crate) ids: Vec<i64>,
    #[command(flatten)]
    filters: Filters,
}

/// An empty text is refused, since a script's unset variable must not stand for every event.
#[derive(Args, Default, PartialEq)]
#[group(id = "filters")]
#[command(next_help_heading = "Filters")]
struct Filters {
    /// Dead events
    #[arg(long)]
    dead: bool,
    /// Held events
    #[arg(long)]
    held: bool,
    /// Waiting events
    #[arg(long)]
    waiting: bool,
    /// Events in this state
    #[arg(long, value_parser = one_of(State::ALL, State::as_str, State::named))]
    state: Vec<State>,
    /// Those of this source
    #[arg(long, value_parser = Text::new())]
    source: Option<String>,
    /// Those of this provider
    #[arg(long, value_parser = Text::new())]
    provider: Option<String>,
    /// Those of this type, such as charge.paid
    #[arg(long = "type", value_name = "TYPE", value_parser = Text::new())]
    event_type: Option<String>,
    /// Those that stopped for this reason
    #[arg(long, value_parser = one_of(Reason::ALL, Reason::as_str, Reason::named))]
    reason: Option<Reason>,
    /// Those whose last error has this text
    #[arg(long, value_name = "TEXT", value_parser = Text::new())]
    error: Option<String>,
    /// Those that failed for the same cause as this event
    #[arg(long, value_name = "ID")]
    like: Option<i64>,
    /// Those that came then or later: 2h or 3d ago, 2027-01-31T14:00 in UTC, or with an offset
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Timestamp>,
    /// Those that came before then
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Timestamp>,
    /// Those that a secret verified, by the id that `rotate --leaked` prints
    #[arg(long, value_name = "SECRET_ID", allow_negative_numbers = true)]
    verified_by: Option<i64>,
}

impl Selection {
    /// Reads pairs such as `state=dead` and `id=7`.
    pub(crate) fn from_pairs<'a>(
        pairs: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, String> {
        let (ids, filters): (Vec<_>, Vec<_>) =
            pairs.filter(|(_, value)| !value.is_empty()).partition(|(name, _)| *name == "id");
        let filters = filters.iter().map(|(name, value)| format!("--{name}={value}"));
        let ids = ids.iter().map(|(_, id)| id.to_string());
        let arguments = [String::new()].into_iter().chain(filters).chain(["--".into()]).chain(ids);
        Self::try_parse_from(arguments).map_err(|error| {
            error
                .to_string()
                .lines()
                .next()
                .unwrap_or_default()
                .trim_start_matches("error: ")
                .into()
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn filter(&self) -> Filter {
        fn with<T>(filter: Filter, value: Option<T>, narrow: fn(Filter, T) -> Filter) -> Filter {
            value.into_iter().fold(filter, narrow)
        }
        if !self.ids.is_empty() {
            return Filter::default().ids(self.ids.iter().copied().map(EntryId));
        }
        let it = &self.filters;
        let flags = [(it.dead, State::Dead), (it.held, State::Held), (it.waiting, State::Waiting)];
        let flagged = flags.into_iter().filter_map(|(is_set, state)| is_set.then_some(state));
        let filter = Filter::default().states(flagged.chain(it.state.iter().copied()));
        let filter = with(filter, it.source.as_deref(), Filter::source);
        let filter = with(filter, it.provider.as_deref(), Filter::provider);
        let filter = with(filter, it.event_type.as_deref(), Filter::event_type);
        let filter = with(filter, it.reason, Filter::reason);
        let filter = with(filter, it.error.as_deref(), Filter::error_containing);
        let filter = with(filter, it.like.map(EntryId), Filter::failed_like);
        let filter = with(filter, it.since, Filter::since);
        let filter = with(filter, it.until, Filter::until);
        with(filter, it.verified_by.map(SecretId), Filter::verified_by)
    }
}

fn one_of<T: Copy + Send + Sync + 'static>(
    all: &[T],
    name: fn(T) -> &'static str,
    named: fn(&str) -> Option<T>,
) -> impl TypedValueParser<Value = T> + use<T> {
    PossibleValuesParser::new(all.iter().copied().map(name))
        .try_map(move |name| named(&name).ok_or("no such name"))
}

fn time(text: &str) -> Result<Timestamp, &'static str> {
    let in_utc = |_| TimeZone::UTC.to_timestamp(text.parse::<DateTime>()?);
    let ago = |_| {
        let age = text.parse::<Span>()?.abs().to_duration(SpanRelativeTo::days_are_24_hours())?;
        Timestamp::now().checked_sub(age)
    };
    text.parse()
        .or_else(in_utc)
        .or_else(ago)
        .map_err(|_| "write an age like 90m, 2h or 3d, or a time like 2027-01-31T14:00")
}
