use super::{Change, Fact, Standing};

const FACTS: [Fact; 5] = [Fact::Paid, Fact::Underpaid, Fact::Ended, Fact::Disputed, Fact::Reversed];

/// Every sequence of up to five facts, repeats included, and so every order of every history.
fn sequences() -> Vec<Vec<Fact>> {
    let longer = |shorter: &Vec<Vec<Fact>>| {
        Some(
            shorter
                .iter()
                .flat_map(|start| FACTS.map(|fact| [start, &[fact][..]].concat()))
                .collect(),
        )
    };
    std::iter::successors(Some(vec![vec![]]), longer).take(6).flatten().collect()
}

fn changes(facts: &[Fact]) -> Vec<Option<Change>> {
    let mut standing = Standing::default();
    facts.iter().map(|fact| standing.handle(*fact)).collect()
}

#[test]
fn goods_end_up_delivered_exactly_when_the_money_was_kept() {
    assert_eq!(sequences().len(), 3906);
    for facts in sequences() {
        let made = changes(&facts);
        let is_delivered =
            made.contains(&Some(Change::Paid)) && !made.contains(&Some(Change::Reversed));
        let is_kept = facts.contains(&Fact::Paid) && !facts.contains(&Fact::Reversed);
        assert_eq!(is_delivered, is_kept, "{facts:?}");
    }
}

/// The rule again, said of what came before each fact, where the code keeps a standing.
#[test]
fn each_change_comes_once_and_exactly_when_it_is_due() {
    for facts in sequences() {
        let made = changes(&facts);
        for (index, fact) in facts.iter().enumerate() {
            let came = |fact| facts[..index].contains(&fact);
            let due = match fact {
                _ if came(Fact::Reversed) => None,
                Fact::Paid => Some(Change::Paid),
                Fact::Disputed => Some(Change::Disputed),
                Fact::Underpaid => (!came(Fact::Paid)).then_some(Change::Underpaid),
                Fact::Ended => {
                    (!came(Fact::Paid) && !came(Fact::Underpaid)).then_some(Change::Cancelled)
                }
                Fact::Reversed => {
                    Some(if came(Fact::Paid) { Change::Reversed } else { Change::Cancelled })
                }
            };
            let due = due.filter(|change| !made[..index].contains(&Some(*change)));
            assert_eq!(made[index], due, "{facts:?} at {index}");
        }
    }
}

#[test]
fn a_standing_is_rebuilt_from_its_changes_in_any_order() {
    for facts in sequences() {
        let (mut live, mut rebuilt) = (Standing::default(), Standing::default());
        let handled: Vec<_> = facts.iter().map(|fact| (*fact, live.handle(*fact))).collect();
        handled.into_iter().rev().for_each(|(fact, change)| rebuilt.note(fact, change));
        assert_eq!(rebuilt, live, "{facts:?}");
    }
}
