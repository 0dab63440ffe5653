create table payments (
    parcel text primary key,
    cents bigint not null,
    receipt text not null
);
