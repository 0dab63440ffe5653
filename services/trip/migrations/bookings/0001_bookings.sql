create table bookings (
    trip text primary key,
    confirmation text not null,
    cancelled boolean not null default false
);
