//! The life of a lane, as a table in which every state answers every event.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// It has a link, and has yet to send its greeting.
    Connecting,
    /// It works. Only one such lane is the session's active lane.
    Active,
    /// The peer's machine has not answered for a while. If it is the active lane it stays so, and
    /// otherwise it gets no more `Bulk` frames.
    Suspect,
    /// Nothing more is sent. What it has received is still delivered.
    Failed,
    /// Its link is dropped as soon as no frame of it is borrowed.
    Discarding,
    /// It has no link, and its path is being dialled again.
    Recovering,
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Greeted,
    Silent,
    Heard,
    Broken,
    /// The link has nothing more to deliver.
    Drained,
    /// The link was dropped, and the session wants its path back.
    Redial,
    /// The session has no more use for the lane.
    Close,
}

impl State {
    pub const fn after(self, event: Event) -> State {
        use State::{Active, Closed, Connecting, Discarding, Failed, Recovering, Suspect};
        #[rustfmt::skip]
        const TABLE: [[State; 7]; 7] = [
            // Greeted   Silent      Heard       Broken      Drained     Redial      Close
            [Active,     Connecting, Connecting, Failed,     Discarding, Connecting, Discarding],
            [Active,     Suspect,    Active,     Failed,     Discarding, Active,     Discarding],
            [Suspect,    Suspect,    Active,     Failed,     Discarding, Suspect,    Discarding],
            [Failed,     Failed,     Failed,     Failed,     Discarding, Failed,     Discarding],
            [Discarding, Discarding, Discarding, Discarding, Discarding, Recovering, Closed],
            [Recovering, Recovering, Recovering, Recovering, Recovering, Recovering, Closed],
            [Closed,     Closed,     Closed,     Closed,     Closed,     Closed,     Closed],
        ];
        TABLE[self as usize][event as usize]
    }

    pub(crate) const fn can_send(self) -> bool {
        matches!(self, State::Connecting | State::Active | State::Suspect)
    }

    pub(crate) const fn can_receive(self) -> bool {
        self.can_send() || matches!(self, State::Failed)
    }
}

#[cfg(test)]
mod tests {
    use super::Event::*;
    use super::State::*;

    #[test]
    fn only_these_events_change_a_state() {
        let changes = [
            (Connecting, Greeted, Active),
            (Connecting, Broken, Failed),
            (Connecting, Drained, Discarding),
            (Connecting, Close, Discarding),
            (Active, Silent, Suspect),
            (Active, Broken, Failed),
            (Active, Drained, Discarding),
            (Active, Close, Discarding),
            (Suspect, Heard, Active),
            (Suspect, Broken, Failed),
            (Suspect, Drained, Discarding),
            (Suspect, Close, Discarding),
            (Failed, Drained, Discarding),
            (Failed, Close, Discarding),
            (Discarding, Redial, Recovering),
            (Discarding, Close, Closed),
            (Recovering, Close, Closed),
        ];
        for state in [Connecting, Active, Suspect, Failed, Discarding, Recovering, Closed] {
            for event in [Greeted, Silent, Heard, Broken, Drained, Redial, Close] {
                let listed = changes.iter().find(|(from, on, _)| (*from, *on) == (state, event));
                assert_eq!(
                    state.after(event),
                    listed.map_or(state, |c| c.2),
                    "{state:?} {event:?}"
                );
            }
        }
    }
}
