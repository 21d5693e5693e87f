//! An RTS that no receive has taken. It waits as a message, and its sender waits for an answer.

use crate::proto::message::Marks;
use crate::proto::{Message, Peer, Platform, Stack};
use crate::wire::{Header, Rts};
use crate::{Ref, Result};

/// Lets `find_unmatched` find a tagged RTS without a search.
pub(crate) fn list_rts<P: Platform>(peer: &Peer<P>, rts: &Rts, message: Ref<Message<P>>) -> Result {
    if P::FLOW_CONTROL { peer.rndv.unmatched.insert(rts.send, message) } else { Ok(()) }
}

/// Takes an RTS off its sender's lists of those that wait for a receive.
pub(crate) fn unlist_rts<P: Platform>(message: Ref<Message<P>>) {
    if P::FLOW_CONTROL
        && let Some((peer, rts)) = message.rts.get()
    {
        peer.account.remove_from_fetches(message);
        if peer.rndv.unmatched.get(rts.send) == Some(message) {
            peer.rndv.unmatched.remove(rts.send);
        }
    }
}

/// The message in the unexpected queue that stands for this send of the peer's.
pub(crate) fn find_unmatched<P: Platform>(
    peer: Ref<Peer<P>>,
    send: u64,
) -> Option<Ref<Message<P>>> {
    if P::FLOW_CONTROL {
        return peer.rndv.unmatched.get(send).filter(|message| message.has(Marks::UNEXPECTED));
    }
    let is_meant = |(sender, rts): (Ref<Peer<P>>, Rts)| sender == peer && rts.send == send;
    peer.stack.unexpected.iter().find(|message| message.rts.get().is_some_and(is_meant))
}

/// Frees a message that will not be received. If it is an RTS, its sender first gets a FIN with the
/// message's status. That needs no request, so it cannot fail.
pub(crate) fn decline<P: Platform>(message: Ref<Message<P>>, stack: &Stack<P>) {
    match message.rts.get() {
        Some((peer, _)) if peer.is_alive() => {
            peer.rndv.declined.push(message);
            Peer::schedule(peer);
        }
        _ => stack.free_message(message),
    }
}

/// Sends the FIN for the oldest declined RTS. Returns whether there was room.
pub(crate) fn answer_declined<P: Platform>(peer: &Peer<P>) -> bool {
    let Some(message) = peer.rndv.declined.first() else { return false };
    let request = message.rts.get().map_or(0, |(_, rts)| rts.send);
    let is_sent = peer.session.send(Header::Fin { request, status: message.status.get() }, &[]);
    if is_sent {
        peer.rndv.declined.remove(message);
        peer.stack.free_message(message);
    }
    is_sent
}

/// The peer has failed, and waits for no answer.
pub(crate) fn drop_declined<P: Platform>(peer: &Peer<P>) {
    while let Some(message) = peer.rndv.declined.pop() {
        peer.stack.free_message(message);
    }
}
