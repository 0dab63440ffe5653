-- One row for each saga. It outlives Gavotte's own rows, so a reference is never used twice.
create table parcels (
    id text primary key,
    request jsonb not null,
    status text not null default 'working' check (status in ('working', 'registered', 'failed')),
    -- What the seller is told with a final status.
    details jsonb not null default '{}'
);

-- One row for each element of each submission. A rejected one has violations and no parcel.
create table entries (
    submission uuid not null,
    position int not null,
    seller text not null,
    reference text,
    parcel text references parcels,
    violations jsonb not null,
    primary key (submission, position)
);
