-- The carriers' tariffs, shared by the replicas and kept over a restart.
create table tariffs (
    carrier text not null,
    country text not null,
    -- JSON's null where the carrier does not go.
    tariff jsonb not null,
    fetched_at timestamptz not null default now(),
    primary key (carrier, country)
);
