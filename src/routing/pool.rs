//! Orders a pool's members for one conversation, by weighted rendezvous hashing.
//!
//! Each member draws a number for the conversation, and the lowest wins. The draws need no shared state, and none
//! depends on the other members, so losing one moves only its own conversations. Proxies of different releases must
//! agree, so the arithmetic here may never change.

use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::Asker;
use crate::providers::Destination;

/// What a member's draws are made from: its name as the route spells it.
pub(super) fn seed(name: &str) -> u64 {
    let digest = Sha256::digest(name.to_lowercase());
    u64::from_be_bytes(std::array::from_fn(|at| digest[at]))
}

/// Puts the asker's own member first in each pool of a route that is in the config's order.
pub fn spread(route: &mut [Arc<Destination>], asker: &Asker) {
    for pool in route.chunk_by_mut(|one, next| one.shares_pool_with(next)).filter(|pool| pool.len() > 1) {
        let key = asker.key.iter().flat_map(|key| key.bytes());
        let asker = key.fold(asker.conversation, |hash, byte| mix(hash ^ u64::from(byte)));
        // Positive floats are in the order of their bits.
        pool.sort_by_cached_key(|member| draw(member, asker).to_bits());
    }
}

/// Exponentially distributed at the rate of the member's weight, so that it is the lowest in that share of cases.
fn draw(member: &Destination, asker: u64) -> f64 {
    let bits = mix(mix(asker) ^ member.member.map_or(0, |member| member.seed)) >> 12;
    let uniform = (bits as f64 + 0.5) / (1u64 << 52) as f64;
    -uniform.ln() / f64::from(member.provider.weight)
}

/// One step of SplitMix64.
fn mix(value: u64) -> u64 {
    let value = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}

#[cfg(test)]
mod tests {
    use tolmach_filters::Protocol;

    use super::*;
    use crate::gateway::tests::load;

    /// For each conversation, the providers in the order to try them.
    fn orders(to: &str, conversations: u64) -> Vec<String> {
        let provider = |(name, weight)| {
            format!("providers.{name} = {{ kind = 'openai', base_url = 'http://127.0.0.1:1', weight = {weight} }}\n")
        };
        let providers = [("a", 2), ("b", 1), ("c", 1), ("z", 9)].map(provider).concat();
        let router = load(&format!("{providers}routes = [{{ match = 'm', to = {to} }}]"), &[]).unwrap().router;
        let order = |conversation| {
            let mut route = router.resolve("m", Protocol::Chat).unwrap().to_vec();
            spread(&mut route, &Asker { key: Some("k".into()), conversation });
            route.iter().map(|target| target.provider.name()).collect()
        };
        (0..conversations).map(order).collect()
    }

    #[test]
    fn members_get_their_weights_share_and_a_fall_back_stays_last() {
        let orders = orders("[['a/m', 'b/m', 'c/m'], 'z/m']", 20_000);
        let percent = |name| (orders.iter().filter(|order| order.starts_with(name)).count() + 100) / 200;
        assert_eq!(["a", "b", "c"].map(percent), [50, 25, 25]);
        assert!(orders.iter().all(|order| order.ends_with('z')));
    }

    #[test]
    fn losing_a_member_moves_only_its_own_however_the_rest_are_listed() {
        let without_b = orders("[['a/m', 'b/m', 'c/m']]", 2_000).into_iter().map(|order| order.replace('b', ""));
        assert_eq!(Vec::from_iter(without_b), orders("[['c/m', 'a/m']]", 2_000));
    }

    #[test]
    fn two_pools_in_a_row_do_not_mix() {
        assert!(orders("[['a/m', 'b/m'], ['c/m', 'z/m']]", 200).iter().all(|order| order[..2].contains('a')));
    }

    #[test]
    fn the_draws_are_the_same_in_every_release() {
        assert_eq!(orders("[['a/m', 'b/m', 'c/m']]", 6).join(" "), "bac abc abc abc acb abc");
    }
}
