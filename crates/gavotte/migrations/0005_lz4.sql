-- With large events, PostgreSQL's default compression is its greatest cost. Stored rows stay as
-- they are. A server that was built without LZ4 keeps the default.
do $$ begin
    if exists (select from pg_settings where name = 'default_toast_compression' and 'lz4' = any(enumvals)) then
        alter table @.steps alter record set compression lz4;
        alter table @.open alter records set compression lz4;
        alter table @.outbox alter record set compression lz4;
        alter table @.history alter records set compression lz4;
        alter table @.published alter value set compression lz4;
    end if;
end $$;
