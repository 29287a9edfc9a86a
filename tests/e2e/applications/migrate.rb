# Rails' `db:migrate`, without the rest of Rails.
require "active_record"

ActiveRecord::Base.establish_connection(ARGV[0])
ActiveRecord::Migration.verbose = false
begin
  folder = File.join(__dir__, "migrations")
  arguments = ActiveRecord::VERSION::MAJOR < 7 ? [ActiveRecord::SchemaMigration] : []
  ActiveRecord::MigrationContext.new(folder, *arguments).migrate
  puts "migrated"
rescue ActiveRecord::ConcurrentMigrationError
  puts "locked out"
end
