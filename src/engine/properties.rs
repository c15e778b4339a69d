//! Checks the graph against a list of requests that is searched in full.

use std::collections::HashSet;

use proptest::prelude::*;

use super::graph::{Graph, RequestId};
use super::{Access, Use, Var};

type Uses = Vec<(usize, Access)>;

fn conflict(one: &Uses, other: &Uses) -> bool {
    one.iter().any(|a| other.iter().any(|b| a.0 == b.0 && a.1.conflicts_with(b.1)))
}

/// The positions of request `from` and of the requests that wait for it, directly or not.
fn dependents(requests: &[(RequestId, Uses)], from: usize) -> Vec<usize> {
    (from + 1..requests.len()).fold(vec![from], |mut found, later| {
        found.extend(found.iter().any(|earlier| conflict(&requests[*earlier].1, &requests[later].1)).then_some(later));
        found
    })
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn a_request_is_ready_exactly_when_no_earlier_one_conflicts(
        steps in prop::collection::vec(
            (
                prop::collection::vec((0..4_usize, prop::sample::select(&[Access::Read, Access::Write][..])), 0..4),
                prop::option::of(any::<prop::sample::Index>()),
            ),
            1..25,
        )
    ) {
        let vars: [Var; 4] = Default::default();
        let (mut graph, mut requests, mut told) = (Graph::<()>::default(), Vec::new(), HashSet::new());
        for (uses, victim) in steps {
            let named: Vec<_> = uses.iter().map(|&(var, access)| Use::new(&vars[var], access)).collect();
            let (clear, id) = (graph.is_grantable(&named), graph.add(&named, ()));
            assert_eq!(clear, graph.is_ready(id));
            told.extend(clear.then_some(id));
            requests.push((id, uses));
            if let Some(victim) = victim {
                graph.remove(requests.remove(victim.index(requests.len())).0, |id, _| assert!(told.insert(id)));
            }
            for (position, (id, uses)) in requests.iter().enumerate() {
                let ready = !requests[..position].iter().any(|earlier| conflict(&earlier.1, uses));
                assert_eq!((graph.is_ready(*id), told.contains(id)), (ready, ready));
                let last = requests.len() - 1;
                let expected = dependents(&requests, position).contains(&last);
                let found = graph.find_ahead(requests[last].0, &[], |ahead, _| (ahead == *id).then_some(()));
                assert_eq!(found.is_some(), expected && position != last);
            }
        }
        requests.into_iter().for_each(|(id, _)| graph.remove(id, |_, _| ()).unwrap());
        vars.iter().for_each(|var| graph.refresh(var));
        assert!(vars.iter().all(Var::is_known_idle));
    }
}
