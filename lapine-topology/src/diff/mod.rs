//! What differs between a topology and a broker.
