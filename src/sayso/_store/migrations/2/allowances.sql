-- What an operator has given one holder under one limit (see allowances.py). `meter` is the id of the holder's
-- meter or bucket, and `span` is the limit's window or a rate's period. `credits` is JSON.
CREATE TABLE allowances (
    meter TEXT NOT NULL,
    span TEXT NOT NULL,
    holder TEXT,
    amount TEXT,
    credits TEXT NOT NULL,
    PRIMARY KEY (meter, span)
) {keyed};
