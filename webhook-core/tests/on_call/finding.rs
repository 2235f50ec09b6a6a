use testkit::{
    nexiuz::pix_settled,
    novex::{charge_paid, charge_processing, charge_refunded},
};
use webhook_core::{
    inbox::{EntryId, Filter, Origin, ProblemKind, Reason, State, Story},
    payment::Change,
};

use crate::{fail_all, handle_all, support::Db};

on_all!(
    a_payment_is_found_by_reference_id_or_key,
    a_watch_is_found_before_any_event,
    an_event_that_no_worker_has_seen_is_found,
    an_event_that_ended_before_any_claim_is_listed_by_its_labels,
    an_unparsable_event_is_found,
    an_event_without_labels_is_found_beside_its_payment,
    a_reference_that_is_no_label_is_found_as_a_whole_word,
    an_old_body_is_found_only_everywhere,
    a_common_reference_gives_the_first_few,
    an_endless_story_is_cut_short,
    odd_text_finds_nothing,
);

async fn the_story(db: &Db, text: &str) -> Story {
    let [story] = db.inbox.find(text).await.unwrap().stories.try_into().unwrap();
    story
}

async fn a_payment_is_found_by_reference_id_or_key(db: Db) {
    db.deliver(&charge_paid()).await;
    db.deliver(&charge_processing().resource("ch_1").reference("1234")).await;
    db.deliver(&charge_paid().resource("ch_1").reference("1234").set("id", "evt_paid")).await;
    handle_all(&db).await;
    db.deliver(&charge_refunded().resource("ch_1").reference("1234")).await;
    fail_all(&db, |_| "the ledger is closed".into()).await;

    let story = the_story(&db, " 1234 ").await;
    let told: Vec<_> = story.events.iter().map(|it| (it.origin, it.state, it.change)).collect();
    assert_eq!(
        told,
        [
            (Origin::Webhook, State::Done, None),
            (Origin::Webhook, State::Done, Some(Change::Paid)),
            (Origin::Webhook, State::Dead, None),
        ]
    );
    let stuck = story.stuck().unwrap();
    assert_eq!(
        (stuck.reason, stuck.last_error.as_deref()),
        (Some(Reason::GaveUp), Some("the ledger is closed"))
    );
    assert_eq!(the_story(&db, "ch_1").await, story);
    assert_eq!(the_story(&db, "evt_paid").await, story);
    assert_eq!(db.inbox.story(stuck.id).await.unwrap(), story);
}

async fn a_watch_is_found_before_any_event(db: Db) {
    db.inbox
        .watch(nexiuz::watch("pix_1").reference("order-7").amount("9.90".parse().unwrap()))
        .await
        .unwrap();
    let story = the_story(&db, "order-7").await;
    assert_eq!(story.watch.unwrap().amount_due.unwrap().to_string(), "9.90");
    assert_eq!((story.resource.as_deref(), story.events.len()), (Some("pix_1"), 0));

    db.deliver(&pix_settled().resource("pix_1")).await;
    db.deliver_from("another", &pix_settled().resource("pix_1")).await;
    assert_eq!(the_story(&db, "order-7").await.events.len(), 1);
    assert_eq!(db.inbox.find("pix_1").await.unwrap().stories.len(), 2);
}

async fn an_event_that_no_worker_has_seen_is_found(db: Db) {
    db.deliver(&charge_paid().reference("1234")).await;
    db.inbox.pause("novex").await.unwrap();
    let story = the_story(&db, "1234").await;
    assert!(!story.is_mention && story.is_in_progress());
    assert_eq!(Vec::from_iter(story.obstacles.iter().map(|it| it.kind)), [ProblemKind::Paused]);
}

async fn an_event_that_ended_before_any_claim_is_listed_by_its_labels(db: Db) {
    db.deliver(&charge_paid().resource("ch_1").reference("1234")).await;
    db.inbox.discard(EntryId(1)).await.unwrap();
    db.deliver(&pix_settled().resource("pix_1").in_test_environment()).await;

    let any = Filter::default;
    for (filter, state) in [
        (any().resource("ch_1"), State::Discarded),
        (any().reference("1234"), State::Discarded),
        (any().resource("pix_1"), State::Held),
    ] {
        let listed = db.inbox.list(filter).await.unwrap();
        assert_eq!(Vec::from_iter(listed.iter().map(|event| event.state)), [state]);
    }
}

async fn an_unparsable_event_is_found(db: Db) {
    db.deliver(
        &charge_paid().reference("1234").set("data", serde_json::json!([{ "reference": "1234" }])),
    )
    .await;
    assert_eq!(the_story(&db, "1234").await.stuck().unwrap().reason, Some(Reason::Unparsable));
}

/// Format 1 gave an unparsable event no labels.
async fn an_event_without_labels_is_found_beside_its_payment(db: Db) {
    db.deliver(&charge_processing().resource("ch_1").reference("1234")).await;
    db.deliver(&charge_paid().resource("ch_1").reference("1234")).await;
    db.run("UPDATE webhook_inbox SET state = 'dead', reason = 'unparsable', event_type = NULL, resource = NULL, reference = NULL WHERE id = 2").await;
    for text in ["1234", "ch_1"] {
        let [labelled, bare] = db.inbox.find(text).await.unwrap().stories.try_into().unwrap();
        assert!(!labelled.is_mention && bare.is_mention);
        assert_eq!(bare.stuck().unwrap().id, EntryId(2));
    }
}

async fn a_reference_that_is_no_label_is_found_as_a_whole_word(db: Db) {
    for (pix, reference) in [("pix_a", "Pedido 1234"), ("pix_b", "12345"), ("pix_c", "ação/\"7\"")]
    {
        db.deliver(&pix_settled().resource(pix).set("data.object.order", reference).set("id", pix))
            .await;
    }
    handle_all(&db).await;
    for (text, pix) in [("1234", "pix_a"), ("12345", "pix_b"), ("ação/\"7\"", "pix_c")] {
        let story = the_story(&db, text).await;
        assert_eq!((story.resource.as_deref(), story.is_mention), (Some(pix), true));
    }
    assert_eq!(db.inbox.find("order").await.unwrap().stories, [], "a field's name is no mention");
}

async fn an_old_body_is_found_only_everywhere(db: Db) {
    db.deliver(&pix_settled().set("data.object.order", "finished")).await;
    handle_all(&db).await;
    db.deliver(&pix_settled().set("data.object.order", "unfinished")).await;
    db.deliver(&pix_settled()).await;
    db.run("UPDATE webhook_inbox SET id = 25000 WHERE id = 3").await;
    assert_eq!(the_story(&db, "unfinished").await.events[0].id, EntryId(2));
    assert_eq!(db.inbox.find("finished").await.unwrap().stories, []);
    assert_eq!(
        db.inbox.find_everywhere("finished").await.unwrap().stories[0].events[0].id,
        EntryId(1)
    );
}

async fn a_common_reference_gives_the_first_few(db: Db) {
    db.fill("novex", 21).await;
    db.run("UPDATE webhook_inbox SET reference = 'donation'").await;
    let matches = db.inbox.find("donation").await.unwrap();
    assert_eq!((matches.stories.len(), matches.has_more), (20, true));
}

async fn an_endless_story_is_cut_short(db: Db) {
    db.fill("novex", 600).await;
    db.run("UPDATE webhook_inbox SET resource = 'ch_1'").await;
    let story = db.inbox.story(EntryId(600)).await.unwrap();
    assert!(story.is_partial && story.events.len() <= 501);
}

async fn odd_text_finds_nothing(db: Db) {
    assert_eq!(db.inbox.find("anything").await.unwrap().stories, []);
    db.deliver(&charge_paid()).await;
    for text in ["", "%", "' OR true --", "?", "{now}", "\0", "💥", &"x".repeat(100_000)] {
        assert_eq!(db.inbox.find_everywhere(text).await.unwrap().stories, [], "{text:.20}");
    }
}
