//! From any state, the plan comes to rest with one working endpoint and harms nothing on the way.

use fastrand::Rng;

use super::*;
use crate::inbox::SealedSecret;

const OVERLAP: i64 = 30 * HOUR;
const HERE: &str = "https://shop.example/webhooks";
const BEFORE: &str = "https://old.example/webhooks";
const TOKEN: &str = "0123456789abcdef";

/// A record, and the provider's endpoints. The ids of those that are not ours start with `foreign`.
#[derive(Debug)]
struct World {
    record: Record,
    listed: Vec<Listed>,
    policy: Policy,
    now: i64,
    serial: i64,
}

impl World {
    fn any(rng: &mut Rng) -> Self {
        let policy = Policy {
            rotates_in_place: rng.bool(),
            only_people_deactivate: rng.bool(),
            has_lookups: true,
            max_endpoints: None,
            overlap: OVERLAP,
        };
        let now = 1000 * HOUR;
        let record = Record {
            token: TOKEN.into(),
            phase: if rng.u8(..5) == 0 { Phase::Removing } else { Phase::Managed },
            rotate_since: rng.bool().then_some(now),
            revivals: rng.u32(..20),
            revived_at: now - rng.i64(0..2 * HOUR),
            ..Record::default()
        };
        let mut world = Self { record, listed: Vec::new(), policy, now, serial: 0 };
        for _ in 0..rng.u8(..4) {
            world.add_ours(rng);
        }
        for _ in 0..rng.u8(..3) {
            let url = world.fresh_url(BEFORE);
            world.list("stray", &url, rng.bool());
        }
        let foreign = [
            format!("{HERE}/novex"),
            format!("{HERE}/novex/fedcba9876543210/00000001"),
            format!("{HERE}/novex/{TOKEN}/by-hand"),
            format!("https://proxy.example/?to=/{TOKEN}/00000001&mode=copy"),
        ];
        for url in foreign {
            world.list("foreign", &url, rng.bool());
        }
        rng.shuffle(&mut world.listed);
        world
    }

    fn add_ours(&mut self, rng: &mut Rng) {
        let public_url = if rng.u8(..4) == 0 { BEFORE } else { HERE };
        let (is_adopted, is_intent) = (rng.u8(..4) == 0, rng.u8(..4) == 0);
        let mut url = self.fresh_url(public_url);
        if is_adopted {
            url = format!("https://shop.example/hooks?v={}", self.serial);
        }
        let id = match rng.u8(..4) {
            0 => "lost".into(),
            _ => self.list("ours", &url, rng.u8(..4) > 0),
        };
        let secrets = Vec::from_iter((!is_intent && rng.u8(..4) > 0).then(|| self.secret()));
        self.record.endpoints.push(OurEndpoint {
            url,
            id: (!is_intent).then_some(id),
            public_url: public_url.into(),
            is_adopted,
            since: self.now - rng.i64(0..2 * OVERLAP),
            secrets,
        });
    }

    fn fresh_url(&mut self, public_url: &str) -> String {
        self.serial += 1;
        format!("{public_url}/novex/{TOKEN}/{:08x}", self.serial)
    }

    fn list(&mut self, kind: &str, url: &str, is_active: bool) -> String {
        self.serial += 1;
        let id = format!("{kind} {}", self.serial);
        self.listed.push(Listed {
            id: id.clone(),
            url: url.into(),
            is_active,
            events: None,
            takes_payments: true,
        });
        id
    }

    fn secret(&mut self) -> SealedSecret {
        self.serial += 1;
        SealedSecret { id: self.serial, sealed: String::new(), expires_at: None }
    }

    fn working(&self) -> usize {
        working(&self.record, &self.listed)
    }

    fn delete(&mut self, url: &str, id: &str) {
        assert!(!id.starts_with("foreign"), "{id} was deleted: {self:#?}");
        self.listed.retain(|theirs| theirs.id != id);
        self.record.forget(url, self.now);
    }

    /// Takes a step, or lets the time pass that it waits for. With `is_killed`, the provider's
    /// answer is not recorded.
    fn take(&mut self, step: Step, is_killed: bool) {
        match step {
            Step::Forget { url } => self.record.forget(&url, self.now),
            Step::Identify { url, id } => self.record.identify(&url, id),
            Step::Delete { id, .. } if is_killed => self.delete("", &id),
            Step::Delete { url, id } => self.delete(&url, &id),
            Step::Retire { url, old, has_overlapped: true, .. } => self.delete(&url, &old),
            Step::Retire { .. } => self.now += OVERLAP,
            Step::Create => {
                let url = self.fresh_url(HERE);
                self.record.intend(&url, HERE, self.now);
                let (id, secret) = (self.list("ours", &url, true), self.secret());
                if !is_killed {
                    self.record.note_created(&url, id, secret, self.now);
                }
            }
            Step::Rotate { url, id } => {
                assert!(self.policy.rotates_in_place && id.starts_with("ours"), "{self:#?}");
                let newest = self.record.endpoint_at(&url).unwrap().secrets.first().map(|it| it.id);
                let secret = self.secret();
                if !is_killed {
                    self.record.note_rotated(&url, newest, secret, self.now);
                }
            }
            Step::BackOff { until } => {
                assert!(self.now < until && until <= self.now + HOUR / 4, "{self:#?}");
                self.now = until;
            }
            Step::LeaveDeactivated => {
                assert!(self.policy.only_people_deactivate, "{self:#?}");
                self.listed.iter_mut().for_each(|theirs| theirs.is_active = true);
            }
            Step::MarkRemoved => self.record.mark_removed(),
            Step::Rest => {}
        }
    }

    fn next_step(&self) -> Step {
        next_step(&self.record, &self.listed, self.policy, HERE, self.now)
    }
}

#[test]
fn any_state_comes_to_rest_with_one_working_endpoint() {
    for seed in 0..5000 {
        let rng = &mut Rng::with_seed(seed);
        let mut world = World::any(rng);
        let is_removing = world.record.phase == Phase::Removing;
        let kills: Vec<_> = (0..rng.u8(..10)).map(|_| rng.bool()).collect();
        for is_killed in kills.into_iter().chain([false; MAX_STEPS]) {
            let was_working = world.working() > 0;
            world.take(world.next_step(), is_killed);
            assert!(is_removing || !was_working || world.working() > 0, "{seed}: {world:#?}");
        }

        assert_eq!(world.next_step(), Step::Rest, "{seed}: {world:#?}");
        let ours = world.listed.iter().filter(|it| !it.id.starts_with("foreign")).count();
        let counts = [ours, world.working(), world.record.endpoints.len()];
        assert_eq!(counts, [usize::from(!is_removing); 3], "{seed}: {world:#?}");
        assert!(world.record.endpoints.iter().all(|ours| ours.public_url == HERE), "{seed}");
        assert_eq!(world.record.rotate_since, None, "{seed}");
    }
}

#[test]
fn a_late_answer_never_displaces_the_secret_of_another_instances_rotation() {
    let secret = |id| SealedSecret { id, sealed: String::new(), expires_at: None };
    let mut record = Record::default();
    record.intend("url", HERE, 0);
    record.identify("url", "id".into());
    record.note_rotated("url", None, secret(2), 0);
    record.note_created("url", "id".into(), secret(1), 0);
    assert_eq!((&record.endpoints[0].secrets[..], record.rotate_since), (&[secret(2)][..], None));

    record.note_rotated("url", Some(2), secret(4), 0);
    record.note_rotated("url", Some(2), secret(3), 0);
    assert!(record.rotate_since.is_some(), "a third rotation must settle which secret lasts");
}
