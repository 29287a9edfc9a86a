# It stays in its migration until the test has seen what the second process does.
class Count < ActiveRecord::Migration[6.1]
  disable_ddl_transaction!

  def up
    execute "INSERT INTO runs VALUES (1)"
    puts "migrating"
    $stdout.flush
    $stdin.read
  end
end
