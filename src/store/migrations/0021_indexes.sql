-- Work that is done for each mailbox must not read the rows of all the others.
CREATE INDEX accounts_owner ON accounts (owner);
CREATE INDEX accounts_answers_for ON accounts (answers_for);
CREATE INDEX enquiries_account ON enquiries (account) WHERE state = 'waiting' AND due IS NOT NULL;
CREATE INDEX messages_mail ON messages (account, seq) WHERE place IS NOT NULL;
CREATE INDEX health_replayed ON health (replayed_through);
