"""The root URLconf. Each module in ROUTE_MODULES lists its routes by required role."""

from claw_site.accounts import urls as accounts
from claw_site.leaderboard import urls as leaderboard
from claw_site.operations import health
from claw_site.permissions import apply_route_roles
from claw_site.reviews import urls as reviews
from runs import urls as runs
from runs.submissions import urls as submissions
from runs.viewer import urls as viewer

ROUTE_MODULES = (leaderboard, viewer, runs, submissions, reviews, accounts, health)

urlpatterns = [route for module in ROUTE_MODULES for route in apply_route_roles(module.ROUTES)]
