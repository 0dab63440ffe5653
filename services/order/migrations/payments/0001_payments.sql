create table payments (
    id text primary key,
    sku text not null,
    quantity int not null,
    cancelled boolean not null default false
);
