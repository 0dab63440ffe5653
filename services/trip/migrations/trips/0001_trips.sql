create table trips (
    id text primary key,
    request jsonb not null
);
