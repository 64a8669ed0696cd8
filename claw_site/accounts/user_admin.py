"""A Django admin site for users only. The default site, where other apps register models, is not served."""

from django.contrib.admin import AdminSite
from django.contrib.auth.admin import UserAdmin
from django.contrib.auth.models import User

user_admin_site = AdminSite()
user_admin_site.site_header = user_admin_site.site_title = "Clawboard"
user_admin_site.enable_nav_sidebar = False
user_admin_site.register(User, UserAdmin)
